#include "stoker/table/storage/descriptor_stream.h"

#include <climits>
#include <string>
#include <string_view>

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "stoker/base/blocking.h"
#include "stoker/base/cancellation.h"
#include "stoker/base/descriptor.h"

namespace stoker {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

/// Shorter pieces are gathered in the buffer; longer ones are not worth copying.
constexpr size_t kDirectBytes = kBufferBytes / 4;

/// The disk is set to work this often, so that little is left for the final sync to wait for.
constexpr int64_t kWritebackBytes = 16 << 20;

constexpr int kPollMilliseconds = 100;

class DescriptorStream final : public arrow::io::OutputStream {
 public:
  explicit DescriptorStream(int descriptor) : descriptor_(descriptor) {
    struct stat status{};
    may_stall_ = fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode);
  }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t count) override {
    const std::string_view bytes(static_cast<const char*>(data), count);
    if (bytes.size() >= kDirectBytes) return send(bytes);
    buffer_ += bytes;
    return buffer_.size() >= kBufferBytes ? Flush() : status_;
  }

  arrow::Status Flush() override { return buffer_.empty() ? status_ : send({}); }

  arrow::Status Close() override {
    closed_ = true;
    return Flush();
  }

  bool closed() const override { return closed_; }
  arrow::Result<int64_t> Tell() const override {
    return sent_ + static_cast<int64_t>(buffer_.size());
  }

 private:
  /// Writes the buffer and then `more`.
  arrow::Status send(std::string_view more) {
    const BlockingScope blocking;
    write_all(buffer_);
    buffer_.clear();
    write_all(more);
    if (sent_ - written_back_ >= kWritebackBytes) {
      // Only a hint, which pipes and some file systems refuse.
      sync_file_range(descriptor_, written_back_, sent_ - written_back_, SYNC_FILE_RANGE_WRITE);
      // What has reached the disk by now gives its pages to what comes next, so that a large
      // output neither takes fresh memory all the way nor pushes the input out of the cache.
      if (written_back_ > 0) posix_fadvise(descriptor_, 0, written_back_, POSIX_FADV_DONTNEED);
      written_back_ = sent_;
    }
    return status_;
  }

  void write_all(std::string_view bytes) {
    while (status_.ok() && !bytes.empty()) {
      const size_t room = may_stall_ ? wait_for_room() : bytes.size();
      const ssize_t count = ::write(descriptor_, bytes.data(), std::min(room, bytes.size()));
      if (count >= 0) {
        bytes.remove_prefix(count);
        sent_ += count;
      } else if (errno != EINTR && errno != EAGAIN) {
        status_ = arrow::Status::IOError(system_reason());
      }
    }
  }

  /// Returns how many bytes a pipe or terminal will take without blocking.
  size_t wait_for_room() const {
    pollfd writable{.fd = descriptor_, .events = POLLOUT, .revents = 0};
    while (poll(&writable, 1, kPollMilliseconds) <= 0) throw_if_thread_cancelled();
    return PIPE_BUF;
  }

  int descriptor_;
  bool may_stall_ = false;
  std::string buffer_;
  int64_t sent_ = 0;
  int64_t written_back_ = 0;
  arrow::Status status_;
  bool closed_ = false;
};

}  // namespace

std::shared_ptr<arrow::io::OutputStream> make_descriptor_stream(int descriptor) {
  return std::make_shared<DescriptorStream>(descriptor);
}

}  // namespace stoker
