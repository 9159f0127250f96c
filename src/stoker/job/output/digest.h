#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <arrow/io/type_fwd.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>
#undef XXH_STATIC_LINKING_ONLY

namespace stoker {

/// XXH3, 64 bits, of all that is added.
class Digest {
 public:
  Digest() { XXH3_64bits_reset(&state_); }

  /// Adds the text and a zero byte.
  Digest& add(std::string_view text);

  /// Reads through a small buffer. Throws InputError, naming `path`.
  void add(arrow::io::RandomAccessFile& file, int64_t position, int64_t count,
           const std::string& path);

  std::string hex() const;

 private:
  XXH3_state_t state_{};
};

}  // namespace stoker
