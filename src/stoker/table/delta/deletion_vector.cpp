// The layouts are those of Delta's PROTOCOL.md and of the RoaringFormatSpec.

#include "stoker/table/delta/deletion_vector.h"

#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/crc32.h>
#include <xxhash.h>

#include "stoker/base/arrow_status.h"

namespace stoker {
namespace {

std::string z85_decoded(std::string_view text) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
  if (text.size() % 5 != 0 || text.find_first_not_of(kDigits) != text.npos) {
    throw InputError("its text in the log is not Z85");
  }
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(5)) {
    uint64_t word = 0;
    for (const char digit : text.substr(0, 5)) word = word * 85 + kDigits.find(digit);
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

std::string path_of_vector(const DeletionVector& vector) {
  const std::string& text = vector.path_or_inline;
  if (vector.storage_type == "p") return canonical_path(percent_decoded(text));

  constexpr size_t kUuidDigits = 20;
  if (vector.storage_type != "u" || text.size() < kUuidDigits) {
    throw InputError("the log does not say where it is");
  }
  const std::string prefix = text.substr(0, text.size() - kUuidDigits);
  std::string uuid;
  for (const uint8_t byte : z85_decoded(text.substr(prefix.size()))) {
    uuid += fmt::format("{:02x}", byte);
  }
  for (const size_t dash : {8, 13, 18, 23}) uuid.insert(dash, "-");
  return join_path(prefix.empty() ? vector.table : join_path(vector.table, prefix),
                   fmt::format("deletion_vector_{}.bin", uuid));
}

/// In a file, a bitmap lies between its size and its CRC-32, which are big-endian.
std::string read_bitmap(const DeletionVector& vector, Storage& storage) {
  const int64_t size = vector.size_in_bytes;
  if (vector.storage_type == "i") return z85_decoded(vector.path_or_inline).substr(0, size);

  const std::string path = path_of_vector(vector);
  const auto file = storage.open(path);
  if (size < 0 || vector.offset < 0 ||
      vector.offset + size + 8 > unwrap<InputError>(file->GetSize(), path)) {
    throw InputError("{} is too short to hold it", path);
  }
  const auto read = unwrap<InputError>(file->ReadAt(vector.offset, size + 8, false), path);
  const std::string_view bytes(*read);
  const auto word_at = [&](size_t at) {
    uint32_t word = 0;
    for (const uint8_t byte : bytes.substr(at, 4)) word = word << 8 | byte;
    return word;
  };
  if (word_at(0) != size || word_at(4 + size) != arrow::internal::crc32(0, &bytes[4], size)) {
    throw InputError("its size or checksum in {} is wrong", path);
  }
  return std::string(bytes.substr(4, size));
}

/// Decodes a 64-bit Roaring bitmap in the portable format, whose numbers are little-endian.
class RoaringDecoder {
 public:
  RoaringDecoder(std::string_view bytes, int64_t rows) : bytes_(bytes), rows_(rows) {}

  std::vector<bool> decode(int64_t cardinality) && {
    constexpr uint64_t kMagic = 1681511377;
    require(take_number(bytes_, 4) == kMagic);
    for (uint64_t left = take_number(bytes_, 8); left > 0; --left) {
      const uint64_t key = take_number(bytes_, 4);
      require(key <= INT32_MAX);
      decode_bucket(key << 32);
    }
    if (count_ != cardinality) {
      throw InputError("it has {} rows where the log says {}", count_, cardinality);
    }
    return std::move(is_set_);
  }

 private:
  static void require(bool is_valid) {
    if (!is_valid) throw InputError("it is not a valid Roaring bitmap");
  }

  static std::string_view take(std::string_view& bytes, size_t count) {
    require(count <= bytes.size());
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }

  static uint64_t take_number(std::string_view& bytes, size_t width) {
    uint64_t number = 0;
    take(bytes, width).copy(reinterpret_cast<char*>(&number), width);
    return number;
  }

  void decode_bucket(uint64_t base) {
    constexpr uint64_t kCookieWithoutRuns = 12346;
    constexpr uint64_t kCookieWithRuns = 12347;
    const uint64_t cookie = take_number(bytes_, 4);
    const bool has_runs = (cookie & 0xFFFF) == kCookieWithRuns;
    require(has_runs || cookie == kCookieWithoutRuns);
    const size_t containers = has_runs ? (cookie >> 16) + 1 : take_number(bytes_, 4);
    const std::string_view is_run = take(bytes_, has_runs ? (containers + 7) / 8 : 0);
    std::string_view headers = take(bytes_, 4 * containers);
    if (!has_runs || containers >= 4) take(bytes_, 4 * containers);  // Their offsets.

    for (size_t index = 0; index < containers; ++index) {
      const uint64_t first = base | take_number(headers, 2) << 16;
      const uint64_t count = take_number(headers, 2) + 1;
      if (has_runs && bit(is_run, index)) {
        for (uint64_t left = take_number(bytes_, 2); left > 0; --left) {
          const uint64_t start = take_number(bytes_, 2);
          add(first + start, take_number(bytes_, 2) + 1);
        }
      } else if (count <= 4096) {
        for (uint64_t left = count; left > 0; --left) add(first + take_number(bytes_, 2), 1);
      } else {
        const std::string_view bits = take(bytes_, 8192);
        for (size_t at = 0; at < 8 * bits.size(); ++at) {
          if (bit(bits, at)) add(first + at, 1);
        }
      }
    }
  }

  static bool bit(std::string_view bits, size_t at) { return (bits[at / 8] >> at % 8 & 1) != 0; }

  void add(uint64_t first, uint64_t count) {
    require(first >= is_set_.size());
    if (first + count > rows_) {
      throw InputError("it has the row {}, but the file has {} rows", first + count - 1, rows_);
    }
    is_set_.resize(first, false);
    is_set_.resize(first + count, true);
    count_ += static_cast<int64_t>(count);
  }

  std::string_view bytes_;
  uint64_t rows_;
  std::vector<bool> is_set_;
  int64_t count_ = 0;
};

}  // namespace

std::string deletions_id(const DeletionVector& vector) {
  const std::string unique =
      fmt::format("{}{}@{}", vector.storage_type, vector.path_or_inline, vector.offset);
  return fmt::format("{}-{:016x}", vector.cardinality, XXH3_64bits(unique.data(), unique.size()));
}

std::vector<bool> read_deleted_rows(const DeletionVector& vector, Storage& storage,
                                    std::string_view file, int64_t rows) {
  const auto unreadable = [&](const Error& cause) {
    return InputError("cannot read the deletion vector of {}: {}", file, cause.what());
  };
  try {
    const std::string bitmap = read_bitmap(vector, storage);
    return RoaringDecoder(bitmap, rows).decode(vector.cardinality);
  } catch (const InputError& error) {
    throw unreadable(error);
  } catch (const UsageError& error) {  // Of a URL in the log.
    throw unreadable(error);
  }
}

}  // namespace stoker
