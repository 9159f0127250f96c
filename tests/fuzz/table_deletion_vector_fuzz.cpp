#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include <arrow/util/crc32.h>

#include "stoker/base/error.h"
#include "stoker/table/delta/deletion_vector.h"
#include "support/memory_input.h"

namespace {

std::string big_endian(uint32_t word) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(word >> shift);
  return bytes;
}

}  // namespace

/// The first byte is the cardinality, and the rest is taken as a bitmap in a file and as an inline
/// one. Each is either refused, or has that many rows, all of them within the Parquet file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string bytes(data + 1, data + size);
  stoker::test::MemoryFiles storage;
  storage.files["/a.bin"] = big_endian(bytes.size()) + bytes +
                            big_endian(arrow::internal::crc32(0, bytes.data(), bytes.size()));
  constexpr int64_t kRows = 1 << 20;
  for (const bool is_inline : {false, true}) {
    const stoker::DeletionVector vector{.table = "/",
                                        .storage_type = is_inline ? "i" : "p",
                                        .path_or_inline = is_inline ? bytes : "/a.bin",
                                        .size_in_bytes = std::ssize(bytes),
                                        .cardinality = data[0]};
    try {
      const std::vector<bool> deleted = stoker::read_deleted_rows(vector, storage, "a", kRows);
      if (std::ssize(deleted) > kRows ||
          std::count(deleted.begin(), deleted.end(), true) != data[0])
        std::abort();
    } catch (const stoker::InputError&) {
      continue;
    }
  }
  return 0;
}
