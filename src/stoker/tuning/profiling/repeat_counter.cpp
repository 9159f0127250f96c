#include "stoker/tuning/profiling/repeat_counter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <arrow/type.h>

#include "stoker/pipeline/reuse.h"

namespace stoker::tuning {

int64_t result_bytes_of(const arrow::FieldVector& fields, int list_length) {
  constexpr int64_t kTextBytes = 16;
  int64_t bytes = 0;
  for (const auto& field : fields) {
    const arrow::DataType& type = *field->type();
    int64_t count = type.id() == arrow::Type::STRUCT ? 1 : std::max(list_length, 1);
    if (type.id() == arrow::Type::FIXED_SIZE_LIST) {
      count = static_cast<const arrow::FixedSizeListType&>(type).list_size();
    }
    if (type.num_fields() > 0) {
      bytes += count * result_bytes_of(type.fields(), 1);
    } else {
      bytes += type.byte_width() > 0 ? type.byte_width() : kTextBytes;
    }
  }
  return bytes;
}

RepeatCounter::Origin* RepeatCounter::find_or_add(const std::optional<RowKey>& key, Origin origin) {
  if (limits_.max_bytes == 0) return nullptr;
  if (key) {
    for (Generation* generation : {&newer_, &older_}) {
      if (const auto found = generation->find(*key); found != generation->end()) {
        return &found->second;
      }
    }
  }
  if (newer_bytes_ > limits_.max_bytes / 2) begin_generation();
  if (key) newer_.emplace(*key, origin);
  newer_bytes_ += row_bytes();
  return nullptr;
}

void RepeatCounter::age(double rows) {
  if (limits_.max_bytes == 0) return;
  const double generation = static_cast<double>(limits_.max_bytes) / 2;
  const double bytes = static_cast<double>(newer_bytes_) + rows * static_cast<double>(row_bytes());
  if (bytes >= generation) begin_generation();
  if (bytes >= 2 * generation) begin_generation();
  newer_bytes_ = static_cast<int64_t>(std::fmod(bytes, generation));
}

int64_t RepeatCounter::row_bytes() const {
  return ReuseCache::kIndexBytesPerRow + limits_.result_bytes;
}

void RepeatCounter::begin_generation() {
  has_forgotten_ |= !older_.empty();
  std::swap(older_, newer_);
  newer_.clear();
  newer_bytes_ = 0;
}

}  // namespace stoker::tuning
