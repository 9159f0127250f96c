#include "stoker/model/model_files.h"

#include <algorithm>

namespace stoker {

namespace fs = std::filesystem;

bool is_present(const fs::path& file) {
  std::error_code error;
  return fs::symlink_status(file, error).type() != fs::file_type::not_found;
}

fs::path path_within(const fs::path& folder, const JsonValue& relative) {
  const fs::path path = fs::path(relative.as_string()).lexically_normal();
  if (path.empty() || path == ".") return folder;
  if (path.is_absolute() || *path.begin() == "..") relative.fail("leads out of the model's folder");
  return folder / path;
}

JsonValue ModelFiles::json(const fs::path& file) {
  record(file);
  return JsonValue::read(file);
}

JsonValue ModelFiles::optional_json(const fs::path& file) {
  return is_present(file) ? json(file) : JsonValue();
}

const StableFile& ModelFiles::open(const fs::path& file) {
  record(file);
  return *weight_files_->emplace_back(std::make_unique<StableFile>(file));
}

void ModelFiles::record(const fs::path& file) {
  if (std::ranges::find(paths_, file) == paths_.end()) paths_.push_back(file);
}

}  // namespace stoker
