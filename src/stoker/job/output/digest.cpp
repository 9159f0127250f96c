#include "stoker/job/output/digest.h"

#include <algorithm>

#include <arrow/io/interfaces.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/cancellation.h"

namespace stoker {

Digest& Digest::add(std::string_view text) {
  XXH3_64bits_update(&state_, text.data(), text.size());
  XXH3_64bits_update(&state_, "", 1);
  return *this;
}

void Digest::add(arrow::io::RandomAccessFile& file, int64_t position, int64_t count,
                 const std::string& path) {
  std::string buffer(std::min<int64_t>(count, 256 << 10), '\0');
  for (const int64_t end = position + count; position < end; position += std::ssize(buffer)) {
    throw_if_thread_cancelled();
    const int64_t size = std::min<int64_t>(std::ssize(buffer), end - position);
    check<InputError>(file.ReadAt(position, size, false, buffer.data()).status(), path);
    XXH3_64bits_update(&state_, buffer.data(), size);
  }
}

std::string Digest::hex() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_)); }

}  // namespace stoker
