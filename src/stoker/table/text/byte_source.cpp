#include "stoker/table/text/byte_source.h"

#include <algorithm>
#include <cerrno>

#include <arrow/io/interfaces.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/blocking.h"

namespace stoker {
namespace {

class FileBytes final : public ByteSource {
 public:
  FileBytes(const TableFile& file, int64_t offset)
      : file_(file.file()), opened_(file.open()), start_(offset), offset_(offset) {}

  std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds) override {
    const int64_t wanted = std::min<int64_t>(std::ssize(out), file_.size - offset_);
    if (wanted <= 0) return std::nullopt;
    const int64_t got =
        unwrap<InputError>(opened_->ReadAt(offset_, wanted, out.data()), file_.path);
    if (got == 0) throw InputError("{} became shorter while it was being read", file_.path);
    offset_ += got;
    return got;
  }

  int64_t stored_bytes() const override { return offset_ - start_; }
  bool is_seekable() const override { return true; }

 private:
  const InputFile& file_;
  std::shared_ptr<arrow::io::RandomAccessFile> opened_;
  int64_t start_;
  int64_t offset_;
};

class PipeBytes final : public ByteSource {
 public:
  PipeBytes(Pipe& pipe, int64_t offset) : pipe_(pipe), offset_(offset) {}

  std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds timeout) override {
    const std::optional<size_t> got = pipe_.read(offset_, out, timeout);
    offset_ += got.value_or(0);
    return got;
  }

  int64_t stored_bytes() const override { return static_cast<int64_t>(offset_); }

 private:
  Pipe& pipe_;
  size_t offset_;
};

bool wait_for_input(int descriptor, std::chrono::milliseconds timeout) {
  pollfd request{.fd = descriptor, .events = POLLIN, .revents = 0};
  if (poll(&request, 1, 0) > 0) return true;
  if (timeout.count() == 0) return false;
  const BlockingScope blocking;
  return poll(&request, 1, static_cast<int>(timeout.count())) > 0;
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe waits for its writer and cannot be cancelled.
Pipe::Pipe(const std::string& path)
    : path_(path == "-" ? "standard input" : path),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                              : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!descriptor_) throw InputError("cannot read {}: {}", path_, system_reason());
}

std::optional<size_t> Pipe::read(size_t offset, std::span<char> out,
                                 std::chrono::milliseconds timeout) {
  if (offset < kept_.size()) return kept_.copy(out.data(), out.size(), offset);
  if (ended_) return std::nullopt;
  if (!wait_for_input(descriptor_.number(), timeout)) return 0;

  const ssize_t got = ::read(descriptor_.number(), out.data(), out.size());
  if (got < 0) {
    if (errno == EINTR || errno == EAGAIN) return 0;
    throw InputError("cannot read {}: {}", path_, system_reason());
  }
  ended_ = got == 0;
  if (ended_) return std::nullopt;
  if (keeping_) kept_.append(out.data(), got);
  return got;
}

std::unique_ptr<ByteSource> open_stored_bytes(const TableFile& file, int64_t offset) {
  if (file.context().pipe) return std::make_unique<PipeBytes>(*file.context().pipe, offset);
  return std::make_unique<FileBytes>(file, offset);
}

size_t read_fully(ByteSource& source, std::span<char> out, const ReadContext& context) {
  size_t filled = 0;
  while (filled < out.size()) {
    context.throw_if_cancelled();
    const std::optional<size_t> got = source.read(out.subspan(filled), kPipeTimeout);
    if (!got) break;
    filled += *got;
  }
  return filled;
}

}  // namespace stoker
