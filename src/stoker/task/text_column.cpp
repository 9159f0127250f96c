#include "stoker/task/text_column.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/util.h>
#include <arrow/util/ree_util.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

using Text = std::optional<std::string_view>;

template <class Layout>
TextReader read_plain(const arrow::Array& column) {
  return [&texts = static_cast<const Layout&>(column)](int64_t row) -> Text {
    if (texts.IsNull(row)) return std::nullopt;
    return texts.GetView(row);
  };
}

TextReader read_dictionary(const arrow::DictionaryArray& column) {
  const std::shared_ptr<arrow::Array> values = arrow::MakeArray(column.data()->dictionary);
  return [&column, values, read = make_text_reader(*values)](int64_t row) -> Text {
    if (column.indices()->IsNull(row)) return std::nullopt;
    return read(column.GetValueIndex(row));
  };
}

TextReader read_runs(const arrow::ArrayData& column) {
  const std::shared_ptr<arrow::Array> values = arrow::MakeArray(column.child_data[1]);
  return [runs = arrow::ArraySpan(column), values, read = make_text_reader(*values)](int64_t row) {
    return read(arrow::ree_util::FindPhysicalIndex(runs, row, runs.offset));
  };
}

}  // namespace

bool holds_text(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::DICTIONARY:
      return holds_text(*static_cast<const arrow::DictionaryType&>(type).value_type());
    case arrow::Type::RUN_END_ENCODED:
      return holds_text(*static_cast<const arrow::RunEndEncodedType&>(type).value_type());
    default:
      return type.id() == arrow::Type::NA || arrow::is_base_binary_like(type.id()) ||
             arrow::is_binary_view_like(type.id());
  }
}

TextReader make_text_reader(const arrow::Array& column) {
  switch (column.type_id()) {
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return read_plain<arrow::BinaryArray>(column);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      return read_plain<arrow::LargeBinaryArray>(column);
    case arrow::Type::STRING_VIEW:
    case arrow::Type::BINARY_VIEW:
      return read_plain<arrow::BinaryViewArray>(column);
    case arrow::Type::DICTIONARY:
      return read_dictionary(static_cast<const arrow::DictionaryArray&>(column));
    case arrow::Type::RUN_END_ENCODED:
      return read_runs(*column.data());
    case arrow::Type::NA:
      return [](int64_t) { return Text(); };
    default:
      throw InputError("a column of {} does not hold text", column.type()->ToString());
  }
}

}  // namespace stoker
