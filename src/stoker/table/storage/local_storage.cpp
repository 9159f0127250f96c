#include <algorithm>
#include <cstdio>
#include <filesystem>

#include <arrow/status.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "stoker/base/blocking.h"
#include "stoker/base/descriptor.h"
#include "stoker/base/error.h"
#include "stoker/table/storage/local_pending_file.h"
#include "stoker/table/storage/positional_file.h"
#include "stoker/table/storage/storage.h"

namespace stoker {
namespace {

class LocalFile final : public PositionalFile {
 public:
  LocalFile(Descriptor file, std::string path, const FileStamp& stamp)
      : PositionalFile(stamp.size), file_(std::move(file)), path_(std::move(path)), stamp_(stamp) {}

 private:
  arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) override {
    // What the page cache holds is a copy and not a wait: the thread keeps its core for that.
    const iovec whole{.iov_base = out, .iov_len = static_cast<size_t>(count)};
    int64_t done = std::max<int64_t>(preadv2(file_.number(), &whole, 1, position, RWF_NOWAIT), 0);
    if (done == count) return check_unchanged();

    const BlockingScope blocking;
    while (done < count) {
      const ssize_t more = pread(file_.number(), out + done, count - done, position + done);
      if (more == 0) return arrow::Status::IOError(kChangedWhileRead);
      if (more < 0 && errno != EINTR) return arrow::Status::IOError(system_reason());
      done += std::max<ssize_t>(more, 0);
    }
    return check_unchanged();
  }

  /// A write sets the file's times before it changes a byte, so looking after a read is enough.
  arrow::Status check_unchanged() const {
    struct stat status{};
    if (fstat(file_.number(), &status) != 0) return arrow::Status::IOError(system_reason());
    if (!FileStamp::of(status).was_written_since(stamp_, path_.c_str())) return arrow::Status::OK();
    return arrow::Status::IOError(kChangedWhileRead);
  }

  Descriptor file_;
  std::string path_;
  FileStamp stamp_;
};

FileEntry entry_of(std::string path, const struct stat& status) {
  return {.path = std::move(path),
          .size = S_ISREG(status.st_mode) ? status.st_size : 0,
          .is_folder = S_ISDIR(status.st_mode),
          .stamp = FileStamp::of(status)};
}

class LocalStorage final : public Storage {
 public:
  std::optional<FileEntry> find(const std::string& path) override {
    struct stat status{};
    if (stat(path.c_str(), &status) == 0) return entry_of(path, status);
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    throw InputError("cannot read {}: {}", path, system_reason());
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const BlockingScope blocking;
    std::vector<FileEntry> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
         at.increment(error)) {
      std::string path = join_path(folder, at->path().filename().native());
      // An entry that is not even a link any more was removed since the folder was read.
      struct stat status{};
      if (stat(path.c_str(), &status) == 0 || lstat(path.c_str(), &status) == 0) {
        entries.push_back(entry_of(std::move(path), status));
      } else if (errno != ENOENT) {
        throw InputError("cannot read {}: {}", path, system_reason());
      }
    }
    if (error) throw InputError("cannot list {}: {}", folder, error.message());
    std::ranges::sort(entries, {}, &FileEntry::path);
    return entries;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override {
    // Without O_NONBLOCK, opening a pipe would wait for its other end.
    Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (!file || fstat(file.number(), &status) != 0) {
      throw InputError("cannot read {}: {}", path, system_reason());
    }
    if (!S_ISREG(status.st_mode)) {
      throw InputError("cannot read {}: it is not a regular file; for a pipe, use --input -", path);
    }
    return std::make_shared<LocalFile>(std::move(file), path, FileStamp::of(status));
  }

  std::unique_ptr<PendingFile> create(const std::string& path) override {
    return create_local_file(path);
  }

  void make_folder(const std::string& folder) override {
    std::error_code ignored;
    if (std::filesystem::is_directory(folder, ignored)) return;
    const std::string parent = folder_of(folder);
    if (parent != folder && !std::filesystem::exists(parent, ignored)) make_folder(parent);
    if (mkdir(folder.c_str(), 0777) != 0) {
      const std::string reason = system_reason();
      // Another shard may have made it meanwhile.
      if (!std::filesystem::is_directory(folder, ignored)) {
        throw OutputError("cannot make the folder {}: {}", folder, reason);
      }
    }
    sync_local_folder(parent);
  }

  void remove(const std::string& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT && errno != ENOTEMPTY) {
      throw OutputError("cannot remove {}: {}", path, system_reason());
    }
  }
};

}  // namespace

std::unique_ptr<Storage> make_local_storage() { return std::make_unique<LocalStorage>(); }

}  // namespace stoker
