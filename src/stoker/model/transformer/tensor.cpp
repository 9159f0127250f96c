#include "stoker/model/transformer/tensor.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "stoker/base/stable_file.h"

namespace stoker {
namespace {

float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float from_fp16(uint16_t bits) {
  // Moved into a float's fields, the value is too small by 2^112, subnormals included.
  const uint32_t fields = uint32_t{bits & 0x7FFFU} << 13;
  const bool is_finite = (bits & 0x7C00U) != 0x7C00U;
  const float magnitude = is_finite ? std::bit_cast<float>(fields) * 0x1p112F
                                    : std::bit_cast<float>(fields | 0x7F800000U);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

template <float (*kWiden)(uint16_t)>
void widen(std::string_view in, float* out) {
  for (size_t at = 0; at < in.size(); at += sizeof(uint16_t)) {
    uint16_t bits = 0;
    std::memcpy(&bits, &in[at], sizeof bits);
    *out++ = kWiden(bits);
  }
}

void decode_values(ElementType type, std::string_view in, float* out) {
  switch (type) {
    case ElementType::kFp32:
      std::memcpy(out, in.data(), in.size());
      break;
    case ElementType::kFp16:
      widen<from_fp16>(in, out);
      break;
    case ElementType::kBf16:
      widen<from_bf16>(in, out);
      break;
  }
}

size_t element_bytes(ElementType type) {
  return type == ElementType::kFp32 ? sizeof(float) : sizeof(uint16_t);
}

/// In elements from the start, the place of the value that is number `index` in row-major order.
int64_t strided_offset(const StridedLayout& layout, int64_t index) {
  int64_t offset = 0;
  for (int axis = layout.axes - 1; axis >= 0; --axis) {
    offset += index % layout.shape[axis] * layout.strides[axis];
    index /= layout.shape[axis];
  }
  return offset;
}

/// The bytes that hold these rows. A strided tensor's rows may be spread over all of it.
std::string_view stored_rows(const Tensor& tensor, int first, int count) {
  const char* start = reinterpret_cast<const char*>(tensor.data);
  if (const StridedLayout& layout = tensor.layout; layout.axes > 0) {
    size_t last = 0;
    for (int i = 0; i < layout.axes; ++i) last += (layout.shape[i] - 1) * layout.strides[i];
    return {start, (last + 1) * element_bytes(tensor.type)};
  }
  const size_t row_bytes = tensor.columns * element_bytes(tensor.type);
  return {start + first * row_bytes, count * row_bytes};
}

template <size_t kBytes>
void gather_values(const StridedLayout& layout, std::string_view stored, int64_t index,
                   std::string& out) {
  const int64_t line = layout.shape[layout.axes - 1];
  const int64_t stride = layout.strides[layout.axes - 1];
  for (size_t done = 0; done < out.size();) {
    const char* from = &stored[strided_offset(layout, index) * kBytes];
    const int64_t run = std::min<int64_t>(line - index % line, (out.size() - done) / kBytes);
    for (int64_t i = 0; i < run; ++i, done += kBytes) {
      std::memcpy(&out[done], from + i * stride * kBytes, kBytes);
    }
    index += run;
  }
}

/// `stored` has the content of `stored_rows`.
void decode_rows(const Tensor& tensor, std::string_view stored, int first, int count, float* out) {
  if (tensor.layout.axes == 0) {
    decode_values(tensor.type, stored, out);
    return;
  }
  const auto gather = tensor.type == ElementType::kFp32 ? gather_values<sizeof(float)>
                                                        : gather_values<sizeof(uint16_t)>;
  std::string row(tensor.columns * element_bytes(tensor.type), '\0');
  for (int64_t at = first; at < first + count; ++at, out += tensor.columns) {
    gather(tensor.layout, stored, tensor.layout.first + at * tensor.columns, row);
    decode_values(tensor.type, row, out);
  }
}

void scale_rows(const Tensor& tensor, int first, int count, float* out) {
  if (tensor.row_scales == nullptr) return;
  for (int row = first; row < first + count; ++row) {
    for (int i = 0; i < tensor.columns; ++i) *out++ *= tensor.row_scales[row];
  }
}

}  // namespace

void Tensor::read_row(int row, float* out) const {
  const std::string_view stored = stored_rows(*this, row, 1);
  decode_rows(*this, file != nullptr ? file->load(stored) : stored, row, 1, out);
  scale_rows(*this, row, 1, out);
}

void Tensor::read_rows(int first, int count, float* out) const {
  const std::string_view stored = stored_rows(*this, first, count);
  if (file == nullptr) {
    decode_rows(*this, stored, first, count, out);
  } else if (type == ElementType::kFp32 && layout.axes == 0) {
    file->read(stored, out);
  } else {
    std::string copy(stored.size(), '\0');
    file->read(stored, copy.data());
    decode_rows(*this, copy, first, count, out);
  }
  scale_rows(*this, first, count, out);
}

std::vector<float> Tensor::values() const {
  std::vector<float> all(static_cast<size_t>(rows) * columns);
  if (!all.empty()) read_rows(0, rows, all.data());
  return all;
}

Tensor Tensor::part(int first_row, int first_column, int part_rows, int part_columns) const {
  const size_t first = static_cast<size_t>(first_row) * columns + first_column;
  Tensor piece = *this;
  piece.rows = part_rows;
  piece.columns = part_columns;
  if (row_scales != nullptr) piece.row_scales += first_row;
  if (layout.axes > 0) {
    piece.layout.first += first;
  } else {
    piece.data += first * element_bytes(type);
  }
  return piece;
}

}  // namespace stoker
