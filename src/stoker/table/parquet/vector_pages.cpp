#include "stoker/table/parquet/vector_pages.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/array/array_nested.h>
#include <arrow/buffer.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "Parquet is little-endian");

/// Small enough to stay in a core's cache between being put together and being written.
constexpr size_t kVectorPageBytes = 384 << 10;

/// Levels of up to 8 bits in Parquet's RLE encoding, using only its runs of one value.
class LevelRuns {
 public:
  void add(uint8_t level, uint32_t count) {
    if (count > 0 && level != level_) end_run();
    if (count > 0) level_ = level;
    count_ += count;
  }

  size_t bytes() const { return runs_.size(); }

  /// Appends the levels after their length in bytes, as a data page has them, and starts again.
  void move_to(std::string& page) {
    end_run();
    const auto length = static_cast<uint32_t>(runs_.size());
    page.append(reinterpret_cast<const char*>(&length), sizeof length).append(runs_);
    runs_.clear();
  }

 private:
  void end_run() {
    if (count_ == 0) return;
    uint64_t header = count_ << 1;
    for (; header >= 0x80; header >>= 7) runs_ += static_cast<char>(header | 0x80);
    runs_ += static_cast<char>(header);
    runs_ += static_cast<char>(level_);
    count_ = 0;
  }

  std::string runs_;
  uint8_t level_ = 0;
  uint64_t count_ = 0;
};

class VectorPage {
 public:
  explicit VectorPage(const arrow::Field& field)
      : empty_level_(field.nullable() ? 1 : 0),
        element_level_(empty_level_ + (field.type()->field(0)->nullable() ? 2 : 1)) {}

  void add_row(const arrow::ListArray& vectors, int64_t row) {
    const bool is_null = vectors.IsNull(row);
    const uint32_t length = is_null ? 0 : vectors.value_length(row);
    const uint32_t slots = std::max(length, 1U);  // A row with no element still has its levels.
    repetition_.add(0, 1);
    repetition_.add(1, slots - 1);
    definition_.add(is_null ? 0 : length == 0 ? empty_level_ : element_level_, slots);
    slots_ += slots;
    if (length == 0) return;

    const float* first = vectors.values()->data()->GetValues<float>(1) + vectors.value_offset(row);
    const std::string_view values(reinterpret_cast<const char*>(first), length * sizeof(float));
    value_bytes_ += values.size();
    if (!runs_.empty() && runs_.back().data() + runs_.back().size() == values.data()) {
      runs_.back() = {runs_.back().data(), runs_.back().size() + values.size()};
    } else {
      runs_.push_back(values);
    }
  }

  bool empty() const { return slots_ == 0; }
  bool full() const { return value_bytes_ + repetition_.bytes() >= kVectorPageBytes; }

  void move_to(parquet::PageWriter& pages) {
    bytes_.clear();
    repetition_.move_to(bytes_);
    definition_.move_to(bytes_);
    for (const std::string_view run : runs_) bytes_ += run;
    pages.WriteDataPage(parquet::DataPageV1(std::make_shared<arrow::Buffer>(bytes_), slots_,
                                            parquet::Encoding::PLAIN, parquet::Encoding::RLE,
                                            parquet::Encoding::RLE, std::ssize(bytes_)));
    runs_.clear();
    slots_ = 0;
    value_bytes_ = 0;
  }

 private:
  uint8_t empty_level_;
  uint8_t element_level_;
  LevelRuns repetition_;
  LevelRuns definition_;
  std::vector<std::string_view> runs_;  ///< Of rows that lie end to end, which copy faster as one.
  int32_t slots_ = 0;
  size_t value_bytes_ = 0;
  std::string bytes_;
};

}  // namespace

bool holds_plain_vectors(const arrow::ArrayVector& chunks) {
  return std::ranges::all_of(chunks, [](const std::shared_ptr<arrow::Array>& chunk) {
    if (chunk->type_id() != arrow::Type::LIST) return false;
    const arrow::Array& elements = *static_cast<const arrow::ListArray&>(*chunk).values();
    return elements.type_id() == arrow::Type::FLOAT && elements.null_count() == 0;
  });
}

void write_vector_pages(const arrow::Field& field, const arrow::ArrayVector& chunks,
                        parquet::PageWriter& pages) {
  VectorPage page(field);
  for (const std::shared_ptr<arrow::Array>& chunk : chunks) {
    for (int64_t row = 0; row < chunk->length(); ++row) {
      page.add_row(static_cast<const arrow::ListArray&>(*chunk), row);
      if (page.full()) page.move_to(pages);
    }
  }
  if (!page.empty()) page.move_to(pages);
  pages.Close(/*has_dictionary=*/false, /*fallback=*/false);
}

}  // namespace stoker
