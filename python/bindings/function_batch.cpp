#include "function_batch.h"

#include <cstring>
#include <vector>

#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <nanobind/ndarray.h>

#include "arrow_capsules.h"
#include "bindings.h"
#include "interpreter.h"
#include "stoker/backend/external/tensor_column.h"
#include "stoker/base/arrow_status.h"

namespace stoker::python {
namespace {

constexpr std::string_view kCrossing = "cannot pass a tensor";

struct FunctionBatch {
  std::shared_ptr<arrow::RecordBatch> rows;
};

/// Nothing for a type that is not a number's.
std::optional<nb::dlpack::dtype> dlpack_type(const arrow::DataType& type) {
  using Code = nb::dlpack::dtype_code;
  const arrow::Type::type id = type.id();
  if (id == arrow::Type::BOOL) return nb::dtype<bool>();
  if (!arrow::is_numeric(id)) return std::nullopt;
  const Code code = arrow::is_floating(id)         ? Code::Float
                    : arrow::is_signed_integer(id) ? Code::Int
                                                   : Code::UInt;
  return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(type.bit_width()), 1};
}

std::shared_ptr<arrow::Buffer> copy_of(const void* data, int64_t bytes) {
  std::shared_ptr<arrow::Buffer> copy = unwrap(arrow::AllocateBuffer(bytes), kCrossing);
  if (bytes > 0) std::memcpy(copy->mutable_data(), data, bytes);
  return copy;
}

/// A copy, which the function may change in place; None unless the column is a tensor of numbers.
nb::object tensor_at(const FunctionBatch& batch, int column) {
  const std::shared_ptr<arrow::Array> tensors = batch.rows->columns().at(column);
  std::shared_ptr<arrow::Array> values = tensor_values(tensors);
  const auto type =
      values && values->null_count() == 0 ? dlpack_type(*values->type()) : std::nullopt;
  if (!type) return nb::none();
  if (values->type_id() == arrow::Type::BOOL) {
    values = unwrap(arrow::compute::Cast(*values, arrow::uint8()), kCrossing);
  }
  const int64_t width = type->bits / 8;
  using Owner = std::shared_ptr<arrow::Buffer>;
  auto* copy = new Owner(copy_of(values->data()->GetValues<uint8_t>(1, values->offset() * width),
                                 values->length() * width));
  const nb::capsule owner(copy, [](void* held) noexcept { delete static_cast<Owner*>(held); });

  std::vector<size_t> shape = {static_cast<size_t>(tensors->length())};
  for (const int64_t size : shape_of(*tensors->type())) shape.push_back(size);
  return nb::ndarray<nb::numpy>((*copy)->mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                *type)
      .cast();
}

std::shared_ptr<arrow::Array> take_tensor(nb::handle array, const std::string& name) {
  nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> tensor;
  std::shared_ptr<arrow::DataType> type;
  if (nb::try_cast(array, tensor, /*convert=*/false) && tensor.ndim() > 0) {
    for (const auto& candidate : arrow::PrimitiveTypes()) {
      if (dlpack_type(*candidate) == tensor.dtype()) type = candidate;
    }
  }
  if (!type) throw ModelError("'{}' is not an array of real numbers with a row for each row", name);

  const bool is_bool = type->id() == arrow::Type::BOOL;
  std::shared_ptr<arrow::Array> values = arrow::MakeArray(arrow::ArrayData::Make(
      is_bool ? arrow::uint8() : type, static_cast<int64_t>(tensor.size()),
      {nullptr, copy_of(tensor.data(), static_cast<int64_t>(tensor.nbytes()))}, 0));
  if (is_bool) values = unwrap(arrow::compute::Cast(*values, type), kCrossing);
  const int64_t* shape = tensor.shape_ptr();
  return tensor_column(std::move(values), shape[0], {shape + 1, shape + tensor.ndim()});
}

}  // namespace

nb::object give_batch(std::shared_ptr<arrow::RecordBatch> batch) {
  return nb::cast(FunctionBatch{std::move(batch)});
}

NamedColumns take_columns(nb::handle pairs) {
  NamedColumns columns;
  for (const nb::handle pair : pairs) {
    const nb::object values = pair[1];
    const std::string name = from_python(pair[0]);
    columns.push_back({name, nb::hasattr(values, "__arrow_c_array__")
                                 ? import_batch(values)->column(0)
                                 : take_tensor(values, name)});
  }
  return columns;
}

void bind_function_batch(nb::module_& module) {
  nb::class_<FunctionBatch>(module, "Batch")
      .def("names", [](const FunctionBatch& batch) { return batch.rows->ColumnNames(); })
      .def("tensor", tensor_at, nb::arg("column"))
      .def(
          "__arrow_c_stream__",
          [](const FunctionBatch& batch, nb::handle /*requested_schema*/) {
            return export_stream({batch.rows}, batch.rows->schema());
          },
          nb::arg("requested_schema") = nb::none());
}

}  // namespace stoker::python
