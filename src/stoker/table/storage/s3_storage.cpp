#include "stoker/table/storage/s3_storage.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <map>
#include <mutex>

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/blocking.h"
#include "stoker/base/cancellation.h"
#include "stoker/table/storage/positional_file.h"
#include "stoker/table/storage/s3_client.h"

namespace stoker {
namespace {

/// As `unwrap`, except that a request given up on cancellation is not the store's fault.
template <class E, class T>
T answer(arrow::Result<T> result, std::string_view action, const std::string& path) {
  if (!result.ok()) throw_if_thread_cancelled();
  return unwrap<E>(std::move(result), fmt::format("cannot {} {}", action, path));
}

class S3Object final : public PositionalFile {
 public:
  S3Object(std::shared_ptr<arrow::io::RandomAccessFile> object, int64_t size)
      : PositionalFile(size), object_(std::move(object)) {}

  /// Known since it was opened, the ETag included.
  arrow::Result<std::shared_ptr<const arrow::KeyValueMetadata>> ReadMetadata() override {
    return object_->ReadMetadata();
  }

 private:
  arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) override {
    const BlockingScope blocking;
    return object_->ReadAt(position, count, false, out).status();
  }

  std::shared_ptr<arrow::io::RandomAccessFile> object_;
};

/// Arrow's stream completes its upload when it is destroyed. One that could not be aborted must
/// therefore never be, or half a file would appear.
void keep_for_ever(std::shared_ptr<arrow::io::OutputStream> upload) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::shared_ptr<arrow::io::OutputStream>>;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(upload));
}

/// Feeds a multipart upload, which only `complete` makes visible. After one failure every call
/// fails.
class UploadStream final : public arrow::io::OutputStream {
 public:
  explicit UploadStream(std::shared_ptr<arrow::io::OutputStream> upload)
      : upload_(std::move(upload)) {}

  ~UploadStream() override {
    if (!upload_->closed() && !upload_->Abort().ok()) keep_for_ever(std::move(upload_));
  }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t count) override {
    // Arrow gathers bytes, and sends them in the call that fills a piece of this size.
    constexpr int64_t kPieceBytes = 10 << 20;
    std::optional<BlockingScope> blocking;
    if ((position_ + count) / kPieceBytes > position_ / kPieceBytes) blocking.emplace();
    position_ += count;
    if (status_.ok()) status_ = upload_->Write(data, count);
    if (status_.ok() && blocking) status_ = upload_->Flush();  // It alone reports a failed piece.
    return status_;
  }

  arrow::Status Close() override { return status_; }
  bool closed() const override { return upload_->closed(); }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status complete() {
    if (status_.ok()) status_ = upload_->Close();
    return status_;
  }

 private:
  std::shared_ptr<arrow::io::OutputStream> upload_;
  int64_t position_ = 0;
  arrow::Status status_;
};

class S3PendingFile final : public PendingFile {
 public:
  S3PendingFile(std::shared_ptr<arrow::io::OutputStream> upload, std::string path)
      : stream_(std::make_shared<UploadStream>(std::move(upload))), path_(std::move(path)) {}

  std::shared_ptr<arrow::io::OutputStream> stream() override { return stream_; }

  void publish() override {
    const BlockingScope blocking;
    const arrow::Status status = stream_->complete();
    if (!status.ok()) throw_if_thread_cancelled();
    check<OutputError>(status, "cannot write " + path_);
  }

 private:
  std::shared_ptr<UploadStream> stream_;
  std::string path_;
};

class S3Storage final : public Storage {
 public:
  std::optional<FileEntry> find(const std::string& path) override {
    const BlockingScope blocking;
    const arrow::fs::FileInfo info =
        answer<InputError>(bucket_of(path).GetFileInfo(arrow_path(path)), "read", path);
    if (info.type() == arrow::fs::FileType::NotFound) return std::nullopt;
    // Some programs mark a folder by an empty object of its name.
    if (path.ends_with('/') && info.size() == 0) return FileEntry{.path = path, .is_folder = true};
    return entry_from(path, info);
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const BlockingScope blocking;
    arrow::fs::FileSelector selector;
    selector.base_dir = arrow_path(folder);
    selector.allow_not_found = true;
    std::vector<FileEntry> entries;
    for (const arrow::fs::FileInfo& info :
         answer<InputError>(bucket_of(folder).GetFileInfo(selector), "list", folder)) {
      // That is all that Arrow shows of the keys that go on with a second slash.
      if (info.path() == selector.base_dir) {
        throw InputError(
            "some keys begin {}{}//, and a key with two slashes in a row cannot be read; rename "
            "them",
            kS3Scheme, selector.base_dir);
      }
      entries.push_back(entry_from(join_path(folder, info.base_name()), info));
    }
    std::ranges::sort(entries, {}, &FileEntry::path);
    return entries;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override {
    const BlockingScope blocking;
    auto object = answer<InputError>(bucket_of(path).OpenInputFile(arrow_path(path)), "read", path);
    const int64_t size = answer<InputError>(object->GetSize(), "read", path);
    return std::make_shared<S3Object>(std::move(object), size);
  }

  std::unique_ptr<PendingFile> create(const std::string& path) override {
    const BlockingScope blocking;
    return std::make_unique<S3PendingFile>(
        answer<OutputError>(bucket_of(path).OpenOutputStream(arrow_path(path)), "write", path),
        path);
  }

  /// A folder is only what its keys have in common.
  void make_folder(const std::string&) override {}

  void remove(const std::string& path) override {
    const BlockingScope blocking;
    const arrow::Status status = bucket_of(path).DeleteFile(arrow_path(path));
    if (!status.ok() && find(path)) check<OutputError>(status, "cannot remove " + path);
  }

 private:
  static std::string arrow_path(std::string_view path) {
    path.remove_prefix(kS3Scheme.size());
    return std::string(path.substr(0, path.find_last_not_of('/') + 1));
  }

  static FileEntry entry_from(std::string path, const arrow::fs::FileInfo& info) {
    const int64_t size = info.IsFile() ? info.size() : 0;
    // A listing may give milliseconds, but an object's own header has only seconds.
    const std::chrono::nanoseconds modified =
        std::chrono::floor<std::chrono::seconds>(info.mtime().time_since_epoch());
    return {.path = std::move(path),
            .size = size,
            .is_folder = info.IsDirectory(),
            .stamp = {.size = size, .modified_ns = modified.count()}};
  }

  arrow::fs::FileSystem& bucket_of(const std::string& path) {
    std::string bucket = arrow_path(path);
    bucket.resize(std::min(bucket.find('/'), bucket.size()));
    if (bucket.empty() || !std::ranges::all_of(bucket, [](unsigned char c) {
          return std::isalnum(c) || c == '.' || c == '-' || c == '_';
        })) {
      // The path is not repeated, as it may hold a secret key.
      throw UsageError(
          "an S3 path is s3://bucket/key; give keys and the server in AWS_ACCESS_KEY_ID, "
          "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL");
    }
    const std::lock_guard lock(mutex_);
    std::shared_ptr<arrow::fs::FileSystem>& files = buckets_[bucket];
    if (!files) files = answer<InputError>(connect_to_bucket(bucket), "reach", path);
    return *files;
  }

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<arrow::fs::FileSystem>> buckets_;
};

}  // namespace

std::unique_ptr<Storage> make_s3_storage() { return std::make_unique<S3Storage>(); }

}  // namespace stoker
