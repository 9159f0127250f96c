#include "stoker/table/text/record_cursor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "stoker/base/clock.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

// Blocks start small, for small files and a quick first row, and grow for object stores.
constexpr size_t kFirstBlockBytes = size_t{32} << 10;
constexpr size_t kMaxBlockBytes = size_t{2} << 20;

/// Less room than this could be too little for a converted character.
constexpr size_t kMinReadBytes = 64;

constexpr double kPipeLookaheadSeconds = 1;

bool has_only_cr_line_ends(std::string_view start) {
  return start.find('\n') == std::string_view::npos && start.find('\r') != std::string_view::npos &&
         start.find('\r') + 1 < start.size();
}

}  // namespace

LineScanner::LineScanner(std::string_view start, bool blank_lines_are_rows)
    : line_end_(has_only_cr_line_ends(start) ? '\r' : '\n'),
      blank_lines_are_rows_(blank_lines_are_rows) {}

std::optional<Record> LineScanner::scan(std::string_view text, bool is_all) {
  const size_t end = text.find(line_end_);
  const bool has_end = end != std::string_view::npos;
  if (!has_end && !is_all) return std::nullopt;

  std::string_view content = text.substr(0, end);
  if (content.ends_with('\r')) content.remove_suffix(1);
  return Record{.length = has_end ? end + 1 : text.size(),
                .lines = has_end ? 1 : 0,
                .content = content,
                .is_row = blank_lines_are_rows_ ||
                          content.find_first_not_of(" \t\r") != std::string_view::npos};
}

RecordCursor::RecordCursor(const TableFile& file, std::unique_ptr<ByteSource> source,
                           TextPlace start)
    : file_(&file), source_(std::move(source)), block_bytes_(kFirstBlockBytes), place_(start) {}

std::optional<Record> RecordCursor::next(RecordScanner& scanner, Timeout timeout) {
  std::optional<Stopwatch> looking_ahead;
  while (true) {
    // A scanner never sees past the limit, so what it finds does not depend on the block sizes.
    const std::string_view text = unread().substr(0, kMaxRowBytes + 1);
    const bool at_limit = text.size() > kMaxRowBytes;
    std::optional<Record> record;
    try {
      if (!text.empty()) record = scanner.scan(text, ended_ || at_limit);
      if (text.empty() && ended_) scanner.check_end();
    } catch (const InputError& error) {
      if (!at_limit) {
        throw InputError("{} line {}: {}", file_->file().path, place_.line, error.what());
      }
    }
    if (record && record->length <= kMaxRowBytes) {
      advance(record->length);
      place_.line += record->lines;
      return record;
    }
    if (at_limit) {
      throw InputError("{} has a row at byte {} that is longer than the limit of {} MiB",
                       file_->file().path, place_.offset, kMaxRowBytes >> 20);
    }
    if (!text.empty() && scanner.is_looking_ahead()) {
      if (!looking_ahead) looking_ahead.emplace();
      const bool is_late =
          file_->context().pipe && looking_ahead->seconds() > kPipeLookaheadSeconds;
      if (is_late || !fill(kPipeTimeout)) scanner.stop_looking_ahead();
      continue;
    }
    if (ended_ || !fill(timeout)) return std::nullopt;
  }
}

std::string_view RecordCursor::peek(size_t bytes) {
  while (unread().size() < bytes && !ended_) {
    const bool has_line = unread().find_first_of("\r\n") != std::string_view::npos;
    if (!fill(has_line ? Timeout(kPipeTimeout) : kForever)) break;
    if (has_line && file_->context().pipe) break;
  }
  return unread().substr(0, bytes);
}

void RecordCursor::advance(size_t bytes) {
  begin_ += bytes;
  place_.offset += static_cast<int64_t>(bytes);
}

int64_t RecordCursor::stored_offset() const {
  if (received_ == 0) return 0;
  const double used = 1 - static_cast<double>(end_ - begin_) / static_cast<double>(received_);
  return std::llround(used * static_cast<double>(source_->stored_bytes()));
}

bool RecordCursor::fill(Timeout timeout) {
  const size_t kept = end_ - begin_;
  if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
  begin_ = 0;
  end_ = kept;

  // A long record doubles the buffer, so that scanning it again and again stays linear.
  const size_t capacity = kept + std::max(block_bytes_, std::min(kept, kMaxRowBytes / 4));
  block_bytes_ = std::min(2 * block_bytes_, kMaxBlockBytes);
  if (buffer_.size() < capacity + kPadding) buffer_.resize(capacity + kPadding);

  while (capacity - end_ >= kMinReadBytes) {
    file_->context().throw_if_cancelled();
    const bool has_new_bytes = end_ > kept;
    const std::chrono::milliseconds brief(kept > kMaxBlockBytes ? 5 : 0);
    const std::optional<size_t> got =
        source_->read(std::span(buffer_).subspan(end_, capacity - end_),
                      has_new_bytes ? brief : timeout.value_or(kPipeTimeout));
    ended_ = !got;
    if (ended_) break;
    end_ += *got;
    received_ += static_cast<int64_t>(*got);
    if (*got == 0 && (has_new_bytes || timeout)) return has_new_bytes;
  }
  return true;
}

}  // namespace stoker
