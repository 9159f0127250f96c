#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_primitive.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <arrow/util/formatting.h>

#include "stoker/base/error.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

template <class Integer>
TextKind append_integer(Integer value, std::string& out) {
  std::array<char, 24> digits;
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr - digits.data());
  return TextKind::kLiteral;
}

/// The fewest digits that read back as the same value of the same type.
template <class Real>
TextKind append_real(Real value, std::string& out) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return TextKind::kWord;
  }
  std::array<char, 32> digits;
  char* end = std::to_chars(digits.begin(), digits.end(), value).ptr;
  out.append(digits.data(), end - digits.data());
  // Without this, a reader that infers types would take the column for integers.
  if (std::none_of(digits.data(), end, [](char c) { return c == '.' || c == 'e'; })) out += ".0";
  return TextKind::kLiteral;
}

TextKind append_half(uint16_t bits, std::string& out) {
  return append_real(arrow::util::Float16::FromBits(bits).ToFloat(), out);
}

TextKind append_boolean(bool value, std::string& out) {
  out += value ? "true" : "false";
  return TextKind::kLiteral;
}

TextKind append_verbatim(std::string_view text, std::string& out) {
  out += text;
  return TextKind::kString;
}

TextKind append_base64(std::string_view bytes, std::string& out) {
  out += arrow::util::base64_encode(bytes);
  return TextKind::kWord;
}

/// `append(value, out)` for each value of an `Array`.
template <class Array, class Append>
ValueFormatter each_value(const arrow::Array& values, Append append) {
  return [&array = static_cast<const Array&>(values), append](int64_t row, std::string& out) {
    return append(array.GetView(row), out);
  };
}

template <class Array>
ValueFormatter integers(const arrow::Array& values) {
  return each_value<Array>(values, append_integer<typename Array::value_type>);
}

template <class Array>
ValueFormatter decimals(const arrow::Array& values) {
  return [&array = static_cast<const Array&>(values)](int64_t row, std::string& out) {
    out += array.FormatValue(row);
    return TextKind::kLiteral;
  };
}

/// Dates, times and intervals as Arrow prints them, but with ISO 8601's "T" in a timestamp.
template <class Array>
ValueFormatter calendar_values(const arrow::Array& values) {
  using Type = typename Array::TypeClass;
  return each_value<Array>(values, [type = values.type().get()](auto value, std::string& out) {
    const size_t start = out.size();
    arrow::internal::StringFormatter<Type>{type}(value,
                                                 [&](std::string_view text) { out += text; });
    if (out[start] != '<') {  // "<value out of range: 123>" is for years past 32767.
      std::replace(out.begin() + start, out.end(), ' ', 'T');
    }
    return TextKind::kWord;
  });
}

/// ISO 8601 durations in seconds, such as "-PT1.500S".
ValueFormatter durations(const arrow::Array& values) {
  const int places = 3 * static_cast<const arrow::DurationType&>(*values.type()).unit();
  uint64_t per_second = 1;
  for (int place = 0; place < places; ++place) per_second *= 10;
  return each_value<arrow::DurationArray>(values, [=](int64_t value, std::string& out) {
    const uint64_t ticks = value < 0 ? -static_cast<uint64_t>(value) : value;
    out += fmt::format("{}PT{}", value < 0 ? "-" : "", ticks / per_second);
    if (places > 0) out += fmt::format(".{:0{}}", ticks % per_second, places);
    out += 'S';
    return TextKind::kWord;
  });
}

}  // namespace

ValueFormatter make_scalar_formatter(const arrow::Array& values) {
  using Type = arrow::Type;
  // clang-format off
  switch (values.type_id()) {
    case Type::BOOL: return each_value<arrow::BooleanArray>(values, append_boolean);
    case Type::INT8: return integers<arrow::Int8Array>(values);
    case Type::INT16: return integers<arrow::Int16Array>(values);
    case Type::INT32: return integers<arrow::Int32Array>(values);
    case Type::INT64: return integers<arrow::Int64Array>(values);
    case Type::UINT8: return integers<arrow::UInt8Array>(values);
    case Type::UINT16: return integers<arrow::UInt16Array>(values);
    case Type::UINT32: return integers<arrow::UInt32Array>(values);
    case Type::UINT64: return integers<arrow::UInt64Array>(values);
    case Type::HALF_FLOAT: return each_value<arrow::HalfFloatArray>(values, append_half);
    case Type::FLOAT: return each_value<arrow::FloatArray>(values, append_real<float>);
    case Type::DOUBLE: return each_value<arrow::DoubleArray>(values, append_real<double>);
    case Type::DECIMAL32: return decimals<arrow::Decimal32Array>(values);
    case Type::DECIMAL64: return decimals<arrow::Decimal64Array>(values);
    case Type::DECIMAL128: return decimals<arrow::Decimal128Array>(values);
    case Type::DECIMAL256: return decimals<arrow::Decimal256Array>(values);

    case Type::STRING: return each_value<arrow::StringArray>(values, append_verbatim);
    case Type::LARGE_STRING: return each_value<arrow::LargeStringArray>(values, append_verbatim);
    case Type::STRING_VIEW: return each_value<arrow::StringViewArray>(values, append_verbatim);
    case Type::BINARY: return each_value<arrow::BinaryArray>(values, append_base64);
    case Type::LARGE_BINARY: return each_value<arrow::LargeBinaryArray>(values, append_base64);
    case Type::BINARY_VIEW: return each_value<arrow::BinaryViewArray>(values, append_base64);
    case Type::FIXED_SIZE_BINARY:
      return each_value<arrow::FixedSizeBinaryArray>(values, append_base64);

    case Type::DATE32: return calendar_values<arrow::Date32Array>(values);
    case Type::DATE64: return calendar_values<arrow::Date64Array>(values);
    case Type::TIME32: return calendar_values<arrow::Time32Array>(values);
    case Type::TIME64: return calendar_values<arrow::Time64Array>(values);
    case Type::TIMESTAMP: return calendar_values<arrow::TimestampArray>(values);
    case Type::DURATION: return durations(values);
    case Type::INTERVAL_MONTHS: return calendar_values<arrow::MonthIntervalArray>(values);
    case Type::INTERVAL_DAY_TIME: return calendar_values<arrow::DayTimeIntervalArray>(values);
    case Type::INTERVAL_MONTH_DAY_NANO:
      return calendar_values<arrow::MonthDayNanoIntervalArray>(values);

    default: throw OutputError("values of type {} have no text form", values.type()->ToString());
  }
  // clang-format on
}

}  // namespace stoker
