#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "stoker/base/stable_file.h"
#include "stoker/model/json_value.h"

namespace stoker {

using WeightFiles = std::vector<std::unique_ptr<const StableFile>>;

/// Whether a folder has this entry. A broken link counts, so that reading it fails: a file that
/// was never downloaded must not pass for one that the model does without.
bool is_present(const std::filesystem::path& file);

/// The path that a model's file gives, from `folder`. Throws ModelError if it leads outside.
std::filesystem::path path_within(const std::filesystem::path& folder, const JsonValue& relative);

/// Opens a model's files, and remembers which ones it opened.
class ModelFiles {
 public:
  JsonValue json(const std::filesystem::path& file);

  /// Absent if there is no such file.
  JsonValue optional_json(const std::filesystem::path& file);

  /// Valid for as long as `weight_files()` has an owner.
  const StableFile& open(const std::filesystem::path& file);

  /// Counts a file that was read elsewhere.
  void record(const std::filesystem::path& file);

  /// Each file once, in the order of first use.
  const std::vector<std::filesystem::path>& paths() const { return paths_; }
  std::shared_ptr<const WeightFiles> weight_files() const { return weight_files_; }

 private:
  std::vector<std::filesystem::path> paths_;
  std::shared_ptr<WeightFiles> weight_files_ = std::make_shared<WeightFiles>();
};

}  // namespace stoker
