#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>
#include <string_view>
#include <vector>

#include "stoker/base/descriptor.h"
#include "stoker/base/file_stamp.h"

namespace stoker {

/// One of a model's files, held open and read on demand. Every byte that it gives is from the
/// version that was opened; a read after the file has been overwritten throws ModelError. A mapping
/// would show the new bytes instead, or raise SIGBUS. Safe to use from several threads.
class StableFile {
 public:
  /// Throws ModelError, naming the file, if it cannot be read.
  explicit StableFile(std::filesystem::path path);
  ~StableFile();
  StableFile(const StableFile&) = delete;
  StableFile& operator=(const StableFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const FileStamp& stamp() const { return stamp_; }

  /// Room for the whole file, which takes memory and holds the file's bytes only where loaded.
  std::string_view bytes() const { return {memory_, static_cast<size_t>(stamp_.size)}; }

  /// Fills in `piece` of `bytes()`, if it is not there yet, and returns it.
  std::string_view load(std::string_view piece) const;

  /// Copies the file's bytes for `piece` to `out`, and keeps none.
  void read(std::string_view piece, void* out) const;

 private:
  static constexpr size_t kBlockBytes = 4096;

  std::filesystem::path path_;
  Descriptor descriptor_;
  FileStamp stamp_;
  char* memory_ = nullptr;
  mutable std::vector<std::atomic<bool>> is_loaded_;  ///< By block.
  mutable std::mutex loading_;
};

}  // namespace stoker
