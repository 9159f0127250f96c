#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/base/stable_file.h"

namespace stoker {

/// Reads through a piece of a file of weights, and loads only the bytes that it takes. Going past
/// the piece's end throws ModelError. A copy has a position of its own.
class WeightsCursor {
 public:
  /// `content` is the `bytes()` of `source`, or is in memory if that is null. `file` is for
  /// messages, and must outlive the cursor.
  WeightsCursor(std::string_view content, const std::string& file, const StableFile* source)
      : rest_(content), file_(&file), source_(source) {}

  const std::string& file() const { return *file_; }
  size_t remaining() const { return rest_.size(); }

  /// Passes `count` bytes, and gives their place. They may not be loaded.
  std::string_view skip(uint64_t count) {
    if (count > rest_.size()) cut_off();
    const std::string_view piece = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return piece;
  }

  std::string_view take(uint64_t count) { return loaded(skip(count)); }

  /// The next `count` bytes, or as many as are left, without passing them.
  std::string_view peek(size_t count) const { return loaded(rest_.substr(0, count)); }

  /// An unsigned little-endian integer of at most 8 bytes.
  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  /// A cursor that is `offset` bytes further on.
  WeightsCursor after(uint64_t offset) const {
    WeightsCursor moved = *this;
    moved.skip(offset);
    return moved;
  }

  /// Passes `count` bytes, and gives a cursor over them.
  WeightsCursor split(uint64_t count) { return {skip(count), *file_, source_}; }

  [[noreturn]] void cut_off() const {
    throw ModelError("{} is cut off or damaged; download or copy it again", file());
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    throw ModelError("{} is damaged: {}", file(), fault);
  }

 private:
  std::string_view loaded(std::string_view piece) const {
    return source_ != nullptr ? source_->load(piece) : piece;
  }

  std::string_view rest_;
  const std::string* file_;
  const StableFile* source_;
};

}  // namespace stoker
