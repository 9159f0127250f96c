#include "stoker/table/storage/storage.h"

#include <algorithm>
#include <filesystem>

#include "stoker/base/error.h"
#include "stoker/table/storage/object_storage.h"

namespace stoker {
namespace {

/// Hands each call to the storage that its path names.
class RoutingStorage final : public Storage {
 public:
  std::optional<FileEntry> find(const std::string& path) override { return at(path).find(path); }
  std::vector<FileEntry> list(const std::string& folder) override {
    return at(folder).list(folder);
  }
  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override {
    return at(path).open(path);
  }
  std::unique_ptr<PendingFile> create(const std::string& path) override {
    return at(path).create(path);
  }
  void make_folder(const std::string& folder) override { at(folder).make_folder(folder); }
  void remove(const std::string& path) override { at(path).remove(path); }

 private:
  Storage& at(const std::string& path) {
    if (is_url(path)) return *objects_;
    // Without this, root could make the folder on the machine's own disk, and lose it with that.
    for (const char* mount : {"/dbfs/", "/Volumes/"}) {
      std::error_code ignored;
      if (!path.starts_with(mount) || std::filesystem::exists(mount, ignored)) continue;
      throw InputError(
          "{}: this machine has no {}, the mount through which dbfs:/ is reached; run on a "
          "Databricks cluster that has it, or give the s3://, gs:// or abfss:// path",
          path, mount);
    }
    return *local_;
  }

  std::unique_ptr<Storage> local_ = make_local_storage();
  std::unique_ptr<Storage> objects_ = make_object_storage();
};

}  // namespace

std::shared_ptr<Storage> make_storage() { return std::make_shared<RoutingStorage>(); }

std::string join_path(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

}  // namespace stoker
