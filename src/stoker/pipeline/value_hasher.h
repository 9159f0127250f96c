#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/type_traits.h>

namespace stoker {

/// Takes Arrow values apart into numbers and runs of bytes, for a `Chain` with `add_number` and
/// `add_bytes`. The pieces depend on the value alone, not on the array around it. Parts store a
/// hash of them, so they must stay as docs/part-format.md gives them.
template <class Chain>
class ValueHasher {
 public:
  Chain chain;

  /// False if the type is not one that it takes apart, such as a union.
  bool add(const arrow::Array& column, int64_t row) {
    if (column.IsNull(row)) return add_number(-1);
    switch (column.type_id()) {
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return add_bytes(as<arrow::BinaryArray>(column).GetView(row));
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return add_bytes(as<arrow::LargeBinaryArray>(column).GetView(row));
      case arrow::Type::STRING_VIEW:
      case arrow::Type::BINARY_VIEW:
        return add_bytes(as<arrow::BinaryViewArray>(column).GetView(row));
      case arrow::Type::BOOL:
        return add_number(as<arrow::BooleanArray>(column).Value(row));
      case arrow::Type::DICTIONARY: {
        const auto& encoded = as<arrow::DictionaryArray>(column);
        return add(*encoded.dictionary(), encoded.GetValueIndex(row));
      }
      case arrow::Type::EXTENSION:
        return add(*as<arrow::ExtensionArray>(column).storage(), row);
      case arrow::Type::STRUCT:
        return add_number(0) &&
               std::ranges::all_of(as<arrow::StructArray>(column).fields(),
                                   [&](const auto& field) { return add(*field, row); });
      case arrow::Type::LIST:
      case arrow::Type::MAP:
        return add_list(as<arrow::ListArray>(column), row);
      case arrow::Type::LARGE_LIST:
        return add_list(as<arrow::LargeListArray>(column), row);
      case arrow::Type::LIST_VIEW:
        return add_list(as<arrow::ListViewArray>(column), row);
      case arrow::Type::LARGE_LIST_VIEW:
        return add_list(as<arrow::LargeListViewArray>(column), row);
      case arrow::Type::FIXED_SIZE_LIST:
        return add_list(as<arrow::FixedSizeListArray>(column), row);
      default:
        return is_plain(column) && add_plain(column, row, 1);
    }
  }

 private:
  template <class Array>
  static const Array& as(const arrow::Array& column) {
    return static_cast<const Array&>(column);
  }

  static bool is_plain(const arrow::Array& column) {
    const arrow::Type::type type = column.type_id();
    return type != arrow::Type::BOOL &&
           (arrow::is_primitive(type) || arrow::is_fixed_size_binary(type));
  }

  bool add_plain(const arrow::Array& column, int64_t first, int64_t count) {
    const int64_t width = column.type()->byte_width();
    return add_bytes({column.data()->GetValues<char>(1, (column.offset() + first) * width),
                      static_cast<size_t>(count * width)});
  }

  bool add_list(const auto& lists, int64_t row) {
    const arrow::Array& items = *lists.values();
    const int64_t first = lists.value_offset(row);
    const int64_t count = lists.value_length(row);
    add_number(count);
    if (count > 0 && is_plain(items) &&
        (items.null_count() == 0 || items.Slice(first, count)->null_count() == 0)) {
      return add_plain(items, first, count);
    }
    for (int64_t item = first; item < first + count; ++item) {
      if (!add(items, item)) return false;
    }
    return true;
  }

  bool add_number(int64_t number) {
    chain.add_number(number);
    return true;
  }
  bool add_bytes(std::string_view bytes) {
    chain.add_bytes(bytes);
    return true;
  }
};

}  // namespace stoker
