#include "stoker/table/storage/stable_storage.h"

#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/blocking.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

size_t path_key(const std::string& path) { return std::hash<std::string>()(path); }

}  // namespace

FileStamp StableStorage::remember(const std::string& path, const FileStamp& stamp) {
  const std::lock_guard lock(mutex_);
  return stamps_.try_emplace(path_key(path), stamp).first->second;
}

std::optional<FileEntry> StableStorage::find(const std::string& path) {
  std::optional<FileEntry> entry = storage_->find(path);
  if (entry) remember(path, entry->stamp);
  return entry;
}

std::vector<FileEntry> StableStorage::list(const std::string& folder) {
  std::vector<FileEntry> entries = storage_->list(folder);
  for (const FileEntry& entry : entries) remember(entry.path, entry.stamp);
  return entries;
}

FileStamp StableStorage::stamp_of(const std::string& path) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = stamps_.find(path_key(path)); known != stamps_.end()) {
      return known->second;
    }
  }
  return remember(path, storage_->find(path).value_or(FileEntry()).stamp);
}

std::shared_ptr<arrow::io::RandomAccessFile> StableStorage::open(const std::string& path) {
  if (is_url(path)) {
    auto object = open_object(path);
    const std::lock_guard lock(mutex_);
    unchecked_.emplace(path, object);
    return object;
  }
  // Looking after the file is open shows that no other version was opened.
  auto file = storage_->open(path);
  const FileStamp now = storage_->find(path).value_or(FileEntry()).stamp;
  if (now.was_written_since(remember(path, now), path.c_str())) {
    throw InputError("{}: {}", path, kChangedWhileRead);
  }
  return file;
}

std::shared_ptr<arrow::io::RandomAccessFile> StableStorage::open_object(const std::string& path) {
  auto object = storage_->open(path);
  const auto headers = unwrap<InputError>(object->ReadMetadata(), path);
  // Google Cloud Storage numbers an object's versions instead.
  const std::string etag =
      headers ? headers->Get("ETag").ValueOr(headers->Get("generation").ValueOr("")) : "";
  const std::lock_guard lock(mutex_);
  if (etags_.try_emplace(path_key(path), etag).first->second != etag) {
    throw InputError("{}: {}", path, kChangedWhileRead);
  }
  return object;
}

void StableStorage::require_unchanged() {
  const BlockingScope blocking;
  const std::lock_guard one_at_a_time(checking_);
  std::vector<std::string> paths;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [path, handle] : unchecked_) {
      if (paths.empty() || paths.back() != path) paths.push_back(path);
    }
    std::erase_if(unchecked_, [](const auto& entry) { return entry.second.expired(); });
  }
  try {
    for_each_file(paths.size(), /*remote=*/true, [&](size_t index) { open_object(paths[index]); });
  } catch (...) {
    // Other parts may be about to be published, and must fail as well.
    const std::lock_guard lock(mutex_);
    for (const std::string& path : paths) unchecked_.insert({path, {}});
    throw;
  }
}

}  // namespace stoker
