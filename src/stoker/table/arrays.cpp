#include "stoker/table/arrays.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/util/bit_util.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/parquet/variants.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

template <class Strings, class Builder>
std::vector<int64_t> repair_strings(std::shared_ptr<arrow::Array>& array) {
  const auto& strings = static_cast<const Strings&>(*array);
  if (strings.ValidateUTF8().ok()) return {};

  std::vector<int64_t> rows;
  Builder builder(array->type(), arrow::default_memory_pool());
  for (int64_t row = 0; row < strings.length(); ++row) {
    if (strings.IsNull(row)) {
      check(builder.AppendNull(), "reading");
      continue;
    }
    if (!is_utf8(strings.GetView(row))) rows.push_back(row);
    check(builder.Append(escape_invalid_utf8(strings.GetView(row))), "reading");
  }
  array = unwrap(builder.Finish(), "reading");
  return rows;
}

}  // namespace

std::shared_ptr<arrow::Array> cast_exactly(const std::shared_ptr<arrow::Array>& array,
                                           const std::shared_ptr<arrow::DataType>& type,
                                           std::string_view subject) {
  if (array->type()->Equals(type)) return array;
  if (array->type_id() == arrow::Type::NA) {
    return unwrap(arrow::MakeArrayOfNull(type, array->length()), subject);
  }
  arrow::compute::ExecContext context;
  context.set_use_threads(false);
  arrow::compute::CastOptions options = arrow::compute::CastOptions::Safe();
  options.allow_invalid_utf8 = true;  // That makes an error row later, not a failed job.
  const auto plain = unshredded_type(type) == type ? unshredded(array, subject) : array;
  return unwrap<InputError>(arrow::compute::Cast(*plain, type, options, &context), subject);
}

std::vector<int64_t> repair_utf8(std::shared_ptr<arrow::Array>& array) {
  switch (array->type_id()) {
    case arrow::Type::STRING:
      return repair_strings<arrow::StringArray, arrow::StringBuilder>(array);
    case arrow::Type::LARGE_STRING:
      return repair_strings<arrow::LargeStringArray, arrow::LargeStringBuilder>(array);
    case arrow::Type::STRING_VIEW:
      return repair_strings<arrow::StringViewArray, arrow::StringViewBuilder>(array);
    default:
      return {};
  }
}

std::shared_ptr<arrow::Array> with_nulls_at(const arrow::Array& array,
                                            const std::set<int64_t>& rows) {
  const std::shared_ptr<arrow::ArrayData> data = array.data()->Copy();
  if (array.type()->layout().buffers[0].kind != arrow::DataTypeLayout::BITMAP) {
    return arrow::MakeArray(data);
  }

  data->buffers[0] = unwrap(arrow::AllocateEmptyBitmap(data->offset + data->length), "reading");
  uint8_t* valid = data->buffers[0]->mutable_data();
  for (int64_t row = 0; row < data->length; ++row) {
    arrow::bit_util::SetBitTo(valid, data->offset + row, array.IsValid(row));
  }
  for (const int64_t row : rows) arrow::bit_util::ClearBit(valid, data->offset + row);
  data->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data);
}

}  // namespace stoker
