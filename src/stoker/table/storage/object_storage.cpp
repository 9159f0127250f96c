#include "stoker/table/storage/object_storage.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/blocking.h"
#include "stoker/base/cancellation.h"
#include "stoker/base/clock.h"
#include "stoker/table/storage/bucket.h"
#include "stoker/table/storage/positional_file.h"

namespace stoker {
namespace {

/// Makes a request, which gives a Status or a Result. A failure's message comes back fit to show.
template <class Request>
auto request_once(const Request& request) -> decltype(request()) {
  const BlockingScope blocking;
  arrow::Status failure;
  try {
    auto result = request();
    if (result.ok()) return result;
    failure = arrow::ToStatus(result);
  } catch (const std::exception& error) {  // Arrow lets some of the Azure SDK's through.
    failure = arrow::Status::IOError(error.what());
  }
  std::string message = without_url_queries(failure.message());
  // Google's SDK says everything a second time here, with its own source lines.
  if (const size_t at = message.find(" error_info={"); at != std::string::npos) {
    message.erase(at, message.rfind('}') + 1 - at);
  }
  return failure.WithMessage(message);
}

/// Repeats it through an outage of about a minute, unless this thread is cancelled.
template <class Request>
auto request_with_retries(const Bucket& bucket, const Request& request) -> decltype(request()) {
  constexpr double kRetrySeconds = 60;
  const BlockingScope blocking;
  const Stopwatch waiting;
  while (true) {
    auto result = request_once(request);
    if (result.ok() || !bucket.is_transient(arrow::ToStatus(result)) ||
        waiting.seconds() > kRetrySeconds ||
        (thread_cancellation && thread_cancellation->requested())) {
      return result;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

/// As `unwrap`, except that a request given up on cancellation is not the store's fault.
template <class E, class T>
T unwrap_request(arrow::Result<T> result, std::string_view action, const std::string& path) {
  if (!result.ok()) throw_if_thread_cancelled();
  return unwrap<E>(std::move(result), fmt::format("cannot {} {}", action, path));
}

class StoredObject final : public PositionalFile {
 public:
  StoredObject(std::shared_ptr<Bucket> bucket, std::shared_ptr<arrow::io::RandomAccessFile> object,
               int64_t size)
      : PositionalFile(size), bucket_(std::move(bucket)), object_(std::move(object)) {}

  /// Known since it was opened, the ETag or generation included.
  arrow::Result<std::shared_ptr<const arrow::KeyValueMetadata>> ReadMetadata() override {
    return object_->ReadMetadata();
  }

 private:
  arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) override {
    const arrow::Status status = request_with_retries(*bucket_, [&] {
      ARROW_RETURN_NOT_OK(open_stream());
      return object_->ReadAt(position, count, false, out).status();
    });
    const bool is_gone = arrow::internal::ErrnoFromStatus(status) == ENOENT;
    return is_gone ? arrow::Status::IOError(kChangedWhileRead) : status;
  }

  /// Arrow's GCS file opens a stream on its first use. A read would do that without a lock, and
  /// would hide the reason for a failure.
  arrow::Status open_stream() {
    const std::lock_guard lock(opening_);
    return object_->Tell().status();
  }

  std::shared_ptr<Bucket> bucket_;
  std::shared_ptr<arrow::io::RandomAccessFile> object_;
  std::mutex opening_;
};

/// Gathers bytes into the pieces of an upload. After one failure every call fails.
class UploadStream final : public arrow::io::OutputStream {
 public:
  UploadStream(std::shared_ptr<Bucket> bucket, std::unique_ptr<Upload> upload)
      : bucket_(std::move(bucket)), upload_(std::move(upload)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t count) override {
    position_ += count;
    std::string_view bytes(static_cast<const char*>(data), count);
    while (status_.ok() && !bytes.empty()) {
      const std::string_view head = bytes.substr(0, Upload::kPieceBytes - piece_.size());
      piece_ += head;
      bytes.remove_prefix(head.size());
      if (piece_.size() == Upload::kPieceBytes) send_piece();
    }
    return status_;
  }

  arrow::Status Close() override { return status_; }
  bool closed() const override { return is_complete_; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status complete() {
    if (status_.ok() && !piece_.empty()) send_piece();
    if (status_.ok()) status_ = request_with_retries(*bucket_, [&] { return upload_->complete(); });
    is_complete_ = status_.ok();
    return status_;
  }

 private:
  void send_piece() {
    status_ = request_once([&] { return upload_->write(piece_); });
    piece_.clear();
  }

  std::shared_ptr<Bucket> bucket_;
  std::unique_ptr<Upload> upload_;
  std::string piece_;
  int64_t position_ = 0;
  arrow::Status status_;
  bool is_complete_ = false;
};

class PendingObject final : public PendingFile {
 public:
  PendingObject(std::shared_ptr<UploadStream> stream, std::string path)
      : stream_(std::move(stream)), path_(std::move(path)) {}

  std::shared_ptr<arrow::io::OutputStream> stream() override { return stream_; }

  void publish() override {
    const arrow::Status status = stream_->complete();
    if (!status.ok()) throw_if_thread_cancelled();
    check<OutputError>(status, "cannot write " + path_);
  }

 private:
  std::shared_ptr<UploadStream> stream_;
  std::string path_;
};

/// The parts of scheme://bucket[@host]/key.
struct ObjectAddress {
  explicit ObjectAddress(const std::string& url) {
    const size_t name = url.find_first_not_of('/', url.find(':') + 1);
    const size_t slash = std::min(url.find('/', name), url.size());
    root = canonical_path(url.substr(0, slash));  // A key that was listed may hold anything.
    const size_t start = root.find("://") + 3;
    const size_t at = root.find('@');
    bucket = root.substr(start, at - start);
    if (at != std::string::npos) host = root.substr(at + 1);
    path = bucket + url.substr(slash);
    path.erase(path.find_last_not_of('/') + 1);
  }

  std::string root;
  std::string bucket;
  std::string host;
  std::string path;  ///< As Arrow takes it.
};

std::shared_ptr<Bucket> connect_to_store(const std::string& url) {
  const ObjectAddress address(url);
  const auto connect = [&] {
    if (address.root.starts_with("s3:")) return connect_to_s3(address.bucket);
    if (address.root.starts_with("gs:")) return connect_to_gcs(address.bucket);
    return connect_to_azure(address.bucket, address.host);
  };
  return unwrap_request<InputError>(request_once(connect), "reach", url);
}

class ObjectStorage final : public Storage {
 public:
  std::optional<FileEntry> find(const std::string& url) override {
    const ObjectAddress address(url);
    const auto bucket = bucket_of(url);
    // To ask after a bucket itself takes other rights than to read its objects.
    if (address.path == address.bucket) return FileEntry{.path = url, .is_folder = true};
    const arrow::fs::FileInfo info = unwrap_request<InputError>(
        request_with_retries(*bucket, [&] { return bucket->find(address.path); }), "read", url);
    if (info.type() == arrow::fs::FileType::NotFound) return std::nullopt;
    // Some programs mark a folder by an empty object of its name.
    if (info.size() == 0 && (url.ends_with('/') || has_keys_beneath(*bucket, url))) {
      return FileEntry{.path = url, .is_folder = true};
    }
    return entry_from(url, info);
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const ObjectAddress address(folder);
    const auto bucket = bucket_of(folder);
    std::vector<FileEntry> entries;
    for (const arrow::fs::FileInfo& info : unwrap_request<InputError>(
             request_with_retries(*bucket, [&] { return bucket->list(address.path); }), "list",
             folder)) {
      const std::string name = info.path() == address.path ? "" : info.base_name();
      // The first is all that Arrow shows of the keys that go on with a second slash.
      if (name.empty() || name == "." || name == "..") {
        throw InputError(
            "some keys begin {}/, and a key with two slashes in a row, or with . or .. between "
            "them, cannot be read; rename them",
            join_path(folder, name));
      }
      entries.push_back(entry_from(join_path(folder, name), info));
    }
    std::ranges::sort(entries, {}, &FileEntry::path);
    return entries;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& url) override {
    const auto bucket = bucket_of(url);
    const std::string path = ObjectAddress(url).path;
    auto object = unwrap_request<InputError>(
        request_with_retries(*bucket, [&] { return bucket->open(path); }), "read", url);
    const int64_t size = unwrap_request<InputError>(object->GetSize(), "read", url);
    return std::make_shared<StoredObject>(bucket, std::move(object), size);
  }

  std::unique_ptr<PendingFile> create(const std::string& url) override {
    const auto bucket = bucket_of(url);
    const std::string path = ObjectAddress(url).path;
    auto upload = unwrap_request<OutputError>(
        request_with_retries(*bucket, [&] { return bucket->begin_upload(path); }), "write", url);
    return std::make_unique<PendingObject>(
        std::make_shared<UploadStream>(bucket, std::move(upload)), url);
  }

  /// A folder is only what its keys have in common, or is made along with its first file.
  void make_folder(const std::string&) override {}

  void remove(const std::string& url) override {
    const auto bucket = bucket_of(url);
    const std::string path = ObjectAddress(url).path;
    const arrow::Status status =
        request_with_retries(*bucket, [&] { return bucket->files().DeleteFile(path); });
    if (!status.ok() && find(url)) check<OutputError>(status, "cannot remove " + url);
  }

 private:
  static bool has_keys_beneath(Bucket& bucket, const std::string& url) {
    const std::string path = ObjectAddress(url).path;
    const auto beneath = request_with_retries(bucket, [&] { return bucket.list(path); });
    // With Azure's hierarchical namespace, listing a file fails with this code.
    if (arrow::internal::ErrnoFromStatus(beneath.status()) == ENOTDIR) return false;
    return std::ranges::any_of(unwrap_request<InputError>(beneath, "list", url),
                               [&](const auto& info) { return info.path() != path; });
  }

  static FileEntry entry_from(std::string url, const arrow::fs::FileInfo& info) {
    const int64_t size = info.IsFile() ? info.size() : 0;
    // A listing may give milliseconds, but an object's own header has only seconds.
    const std::chrono::nanoseconds modified =
        std::chrono::floor<std::chrono::seconds>(info.mtime().time_since_epoch());
    return {.path = std::move(url),
            .size = size,
            .is_folder = info.IsDirectory(),
            .stamp = {.size = size, .modified_ns = modified.count()}};
  }

  std::shared_ptr<Bucket> bucket_of(const std::string& url) {
    const BlockingScope blocking;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Bucket>& bucket = buckets_[ObjectAddress(url).root];
    if (!bucket) bucket = connect_to_store(url);
    return bucket;
  }

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Bucket>> buckets_;
};

}  // namespace

std::unique_ptr<Storage> make_object_storage() { return std::make_unique<ObjectStorage>(); }

std::map<std::string, std::string> delta_storage_options(const std::string& path) {
  if (!is_url(path)) return {};
  return connect_to_store(path)->delta_options;
}

}  // namespace stoker
