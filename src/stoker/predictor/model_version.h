#pragma once

#include <filesystem>
#include <map>

#include "stoker/base/file_stamp.h"
#include "stoker/model/model.h"

namespace stoker {

/// A model's files as they were when it was loaded. The fingerprint is taken from the files, maybe
/// much later, and must not name another model than the one that computes.
class ModelVersion {
 public:
  ModelVersion() = default;
  explicit ModelVersion(const Model& just_loaded);

  /// Throws ModelError, naming the file, if one has been written to or replaced since.
  void require_unchanged() const;

 private:
  std::map<std::filesystem::path, FileStamp> stamps_;
};

}  // namespace stoker
