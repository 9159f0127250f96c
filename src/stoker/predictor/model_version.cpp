#include "stoker/predictor/model_version.h"

#include "stoker/base/error.h"

namespace stoker {
namespace {

FileStamp model_file_stamp(const std::filesystem::path& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? FileStamp::of(status) : FileStamp();
}

}  // namespace

ModelVersion::ModelVersion(const Model& just_loaded) {
  for (const auto& file : just_loaded.files) stamps_[file] = model_file_stamp(file);
  if (!just_loaded.weight_files) return;
  for (const auto& file : *just_loaded.weight_files) stamps_[file->path()] = file->stamp();
}

void ModelVersion::require_unchanged() const {
  for (const auto& [file, stamp] : stamps_) {
    if (!model_file_stamp(file).was_written_since(stamp, file.c_str())) continue;
    throw ModelError(
        "{} has changed since the model was loaded, so a folder could not record which model made "
        "its results; load the model again",
        file.string());
  }
}

}  // namespace stoker
