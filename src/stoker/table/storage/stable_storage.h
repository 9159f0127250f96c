#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// The storage that one job reads its input through. A job opens a file many times, and this holds
/// it to the version that it first saw: opening any other throws InputError, naming the file.
class StableStorage final : public Storage {
 public:
  explicit StableStorage(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {}

  std::optional<FileEntry> find(const std::string& path) override;
  std::vector<FileEntry> list(const std::string& folder) override;
  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override;

  std::unique_ptr<PendingFile> create(const std::string& path) override {
    return storage_->create(path);
  }
  void make_folder(const std::string& folder) override { storage_->make_folder(folder); }
  void remove(const std::string& path) override { storage_->remove(path); }

  /// Of the version that the job reads; zeros for a file that is missing.
  FileStamp stamp_of(const std::string& path);

  /// Throws InputError unless all that has been read so far came from those versions. Call it
  /// before results are published. A local file checks each of its reads, but an object store
  /// answers each from whatever it holds then, so this asks after the objects that were open.
  void require_unchanged();

 private:
  /// The first stamp that was given for this path.
  FileStamp remember(const std::string& path, const FileStamp& stamp);
  std::shared_ptr<arrow::io::RandomAccessFile> open_object(const std::string& path);

  std::shared_ptr<Storage> storage_;

  std::mutex mutex_;
  // By the hash of the path, since an input can have millions of files.
  std::unordered_map<size_t, FileStamp> stamps_;
  std::unordered_map<size_t, std::string> etags_;

  std::mutex checking_;  ///< Held through a check, so that another does not return ahead of it.
  /// The objects that may have been read since the last check, with their handles.
  std::multimap<std::string, std::weak_ptr<arrow::io::RandomAccessFile>> unchecked_;
};

}  // namespace stoker
