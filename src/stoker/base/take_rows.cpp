#include "stoker/base/take_rows.h"

#include <algorithm>

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/compute/api_vector.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"

namespace stoker {
namespace {

bool has_list_view(const arrow::DataType& type) {
  return arrow::is_list_view(type.id()) ||
         std::ranges::any_of(type.fields(),
                             [](const auto& field) { return has_list_view(*field->type()); });
}

}  // namespace

std::shared_ptr<arrow::Array> take_rows(const std::shared_ptr<arrow::Array>& array,
                                        std::span<const int64_t> rows) {
  constexpr std::string_view kSubject = "selecting rows";
  // Arrow's Take leaves the elements of list views where they are, and lacks some other layouts.
  if (!has_list_view(*array->type())) {
    const arrow::Int64Array indices(std::ssize(rows),
                                    arrow::Buffer::Wrap(rows.data(), rows.size()));
    auto taken = arrow::compute::Take(*array, indices);
    if (!taken.status().IsNotImplemented()) return unwrap(std::move(taken), kSubject);
  }
  if (rows.empty()) return array->Slice(0, 0);
  arrow::ArrayVector slices;
  for (const int64_t row : rows) slices.push_back(unwrap(array->SliceSafe(row, 1), kSubject));
  return unwrap(arrow::Concatenate(slices), kSubject);
}

}  // namespace stoker
