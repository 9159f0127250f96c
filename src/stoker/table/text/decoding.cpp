// The byte sources that stand on another one: decompression, and conversion to UTF-8.

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string_view>

#include <arrow/util/compression.h>
#include <iconv.h>
#include <strings.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/text/byte_source.h"

namespace stoker {
namespace {

/// Reads a source through a function from bytes to bytes.
class Decoder : public ByteSource {
 public:
  /// `start` is what has been read of `source` already.
  Decoder(std::unique_ptr<ByteSource> source, std::string start)
      : source_(std::move(source)), input_(std::move(start)) {}

  std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds timeout) final {
    while (true) {
      const Step step = decode(std::span(input_).subspan(used_), out);
      used_ += step.read;
      if (step.written > 0) return step.written;
      if (step.read > 0) continue;

      input_.erase(0, std::exchange(used_, 0));
      const size_t left = input_.size();
      input_.resize(left + block_bytes_);
      block_bytes_ = std::min(2 * block_bytes_, kMaxBlockBytes);
      const std::optional<size_t> got = source_->read(std::span(input_).subspan(left), timeout);
      input_.resize(left + got.value_or(0));
      if (!got) check_end(left);
      if (got.value_or(0) == 0) return got;
    }
  }

  int64_t stored_bytes() const final {
    const int64_t unused = source_->is_seekable() ? std::ssize(input_) - int64_t(used_) : 0;
    return source_->stored_bytes() - unused;
  }

 protected:
  struct Step {
    size_t read = 0;
    size_t written = 0;
  };

  /// Does nothing only if it needs more input.
  virtual Step decode(std::span<char> in, std::span<char> out) = 0;

  /// Throws if the input may not end here, with `left` bytes unused.
  virtual void check_end(size_t left) const = 0;

 private:
  static constexpr size_t kMaxBlockBytes = size_t{1} << 20;

  std::unique_ptr<ByteSource> source_;
  std::string input_;
  size_t used_ = 0;
  size_t block_bytes_ = size_t{32} << 10;
};

/// zstd refuses windows above 128 MiB unless told, and `zstd --long=31` writes those of 2 GiB. A
/// frame still gets only the window that it declares, or its content's size if that is less.
arrow::Result<std::unique_ptr<arrow::util::Codec>> make_codec(arrow::Compression::type type) {
  if (type != arrow::Compression::ZSTD) return arrow::util::Codec::Create(type);
  constexpr int kWindowLogMax = 100;  // ZSTD_d_windowLogMax; Arrow does not ship zstd.h.
  arrow::util::ZstdCodecOptions options;
  options.decompression_context_params = {{kWindowLogMax, 31}};
  return arrow::util::Codec::Create(type, options);
}

/// Reads any number of gzip members, zstd frames or the like, one after another.
class Decompressor final : public Decoder {
 public:
  Decompressor(std::unique_ptr<ByteSource> source, std::string start,
               arrow::Compression::type compression, const std::string& path)
      : Decoder(std::move(source), std::move(start)),
        path_(path),
        subject_(path + " is damaged"),
        codec_(unwrap(make_codec(compression), path)),
        stream_(unwrap(codec_->MakeDecompressor(), path)) {}

 private:
  Step decode(std::span<char> in, std::span<char> out) override {
    if (stream_->IsFinished()) {
      if (in.empty()) return {};
      check(stream_->Reset(), subject_);
    }
    auto outcome = stream_->Decompress(std::ssize(in), reinterpret_cast<const uint8_t*>(in.data()),
                                       std::ssize(out), reinterpret_cast<uint8_t*>(out.data()));
    // Arrow passes on only zstd's words for a window that it could not allocate.
    if (!outcome.ok() && outcome.status().message().ends_with("not enough memory")) {
      throw InputError("out of memory for the window that {} was packed with, of up to 2 GiB",
                       path_);
    }
    const auto result = unwrap<InputError>(std::move(outcome), subject_);
    return {static_cast<size_t>(result.bytes_read), static_cast<size_t>(result.bytes_written)};
  }

  void check_end(size_t) const override {
    if (!stream_->IsFinished()) throw InputError("{}: its compressed data is cut off", subject_);
  }

  std::string path_;
  std::string subject_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::util::Decompressor> stream_;
};

class Transcoder final : public Decoder {
 public:
  Transcoder(std::unique_ptr<ByteSource> source, std::string encoding, std::string path)
      : Decoder(std::move(source), {}),
        encoding_(std::move(encoding)),
        path_(std::move(path)),
        converter_(iconv_open("UTF-8", encoding_.c_str())) {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      throw UsageError(
          "--encoding {} is unknown; `iconv -l` lists the names, such as windows-1252, latin1 and "
          "utf-16",
          encoding_);
    }
  }
  ~Transcoder() override { iconv_close(converter_); }
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;

 private:
  Step decode(std::span<char> in, std::span<char> out) override {
    if (in.empty()) return {};
    if (offset_ == 0 && std::string_view(in.data(), in.size()).starts_with(kByteOrderMark)) {
      throw InputError("{} begins with the byte order mark of UTF-8; leave out --encoding {}",
                       path_, encoding_);
    }
    char* from = in.data();
    char* to = out.data();
    size_t from_left = in.size();
    size_t to_left = out.size();
    const bool invalid =
        iconv(converter_, &from, &from_left, &to, &to_left) == SIZE_MAX && errno == EILSEQ;
    offset_ += in.size() - from_left;
    if (invalid) refuse();
    return {in.size() - from_left, out.size() - to_left};
  }

  void check_end(size_t left) const override {
    if (left > 0) refuse();
  }

  [[noreturn]] void refuse() const {
    throw InputError("{} is not valid {} at byte {}; check --encoding", path_, encoding_, offset_);
  }

  std::string encoding_;
  std::string path_;
  iconv_t converter_;
  size_t offset_ = 0;
};

/// Gives back the bytes that were read to tell a compressed file from a plain one.
class PrefixedBytes final : public ByteSource {
 public:
  PrefixedBytes(std::unique_ptr<ByteSource> source, std::string start)
      : source_(std::move(source)), start_(std::move(start)) {}

  std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds timeout) override {
    if (used_ == start_.size()) return source_->read(out, timeout);
    const size_t count = start_.copy(out.data(), out.size(), used_);
    used_ += count;
    return count;
  }

  int64_t stored_bytes() const override {
    return source_->stored_bytes() - static_cast<int64_t>(start_.size() - used_);
  }
  bool is_seekable() const override { return source_->is_seekable(); }

 private:
  std::unique_ptr<ByteSource> source_;
  std::string start_;
  size_t used_ = 0;
};

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";

/// pzstd, for one, begins a file with a skippable frame, of which there are 16 kinds.
bool begins_as_zstd(std::string_view start) {
  return start.starts_with(kZstdMagic) ||
         (!start.empty() && (start[0] & 0xf0) == 0x50 && start.substr(1, 3) == "\x2a\x4d\x18");
}

}  // namespace

std::unique_ptr<ByteSource> open_bytes(const TableFile& file,
                                       std::optional<arrow::Compression::type> codec) {
  std::unique_ptr<ByteSource> source = open_stored_bytes(file, 0);

  // A short first line from a pipe is not kept waiting for the length of a magic number.
  constexpr size_t kFirstBlockBytes = size_t{32} << 10;
  std::string start(kFirstBlockBytes, '\0');
  size_t filled = 0;
  while (filled < kZstdMagic.size() && (filled == 0 || start[filled - 1] != '\n')) {
    file.context().throw_if_cancelled();
    const auto got = source->read(std::span(start).subspan(filled), kPipeTimeout);
    if (!got) break;
    filled += *got;
  }
  start.resize(filled);

  if (!codec && start.starts_with(kGzipMagic)) codec = arrow::Compression::GZIP;
  if (!codec && begins_as_zstd(start)) codec = arrow::Compression::ZSTD;
  if (!codec || start.empty()) {
    return std::make_unique<PrefixedBytes>(std::move(source), std::move(start));
  }
  return std::make_unique<Decompressor>(std::move(source), std::move(start), *codec,
                                        file.file().path);
}

std::unique_ptr<ByteSource> open_text(const TableFile& file) {
  const std::string encoding = file.context().options.encoding.value_or("utf-8");
  for (const char* utf8 : {"utf-8", "utf8", "utf-8-sig"}) {
    if (strcasecmp(encoding.c_str(), utf8) == 0) return open_bytes(file);
  }
  return std::make_unique<Transcoder>(open_bytes(file), encoding, file.file().path);
}

}  // namespace stoker
