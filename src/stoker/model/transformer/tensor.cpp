#include "stoker/model/transformer/tensor.h"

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

std::string_view stored_rows(const Tensor& tensor, int first, int count) {
  const size_t row_bytes = tensor.columns * element_bytes(tensor.type);
  return {reinterpret_cast<const char*>(tensor.data) + first * row_bytes, count * row_bytes};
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
  decode_values(type, file != nullptr ? file->load(stored) : stored, out);
  scale_rows(*this, row, 1, out);
}

void Tensor::read_rows(int first, int count, float* out) const {
  const std::string_view stored = stored_rows(*this, first, count);
  if (file == nullptr) {
    decode_values(type, stored, out);
  } else if (type == ElementType::kFp32) {
    file->read(stored, out);
  } else {
    std::string narrow(stored.size(), '\0');
    file->read(stored, narrow.data());
    decode_values(type, narrow, out);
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
  return {data + first * element_bytes(type),
          type,
          part_rows,
          part_columns,
          row_scales != nullptr ? row_scales + first_row : nullptr,
          file};
}

}  // namespace stoker
