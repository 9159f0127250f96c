#include "stoker/table/text/value_text.h"

#include <algorithm>
#include <vector>

#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_run_end.h>
#include <arrow/extension_type.h>
#include <arrow/util/ree_util.h>
#include <fmt/core.h>
#include <utf8proc.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/annotations.h"

namespace stoker {
namespace {

bool is_plain_in_json(unsigned char c) { return c >= ' ' && c < 0x80 && c != '"' && c != '\\'; }

/// Appends the first character of `text` as JSON has it, and returns its length in bytes.
size_t append_json_character(std::string_view text, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kEscapes = "\"\\nrt";
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (length < 0) {
    out += "\\ufffd";
    return 1;
  }
  if (const size_t index = kEscaped.find(text[0]); index != std::string_view::npos) {
    out += {'\\', kEscapes[index]};
  } else if (code < ' ' || code == 0x85 || code == 0x2028 || code == 0x2029) {
    out += fmt::format("\\u{:04x}", code);  // Some programs end a line at the last three.
  } else {
    out += text.substr(0, length);
  }
  return length;
}

/// Turns the text of `out` from `start` on into a JSON string.
void quote_as_json(std::string& out, size_t start) {
  const auto special = std::find_if_not(out.begin() + start, out.end(), is_plain_in_json);
  const std::string rest(special, out.end());
  out.erase(special, out.end());
  out.insert(start, 1, '"');
  for (std::string_view text = rest; !text.empty();) {
    text.remove_prefix(append_json_character(text, out));
    const size_t plain = std::ranges::find_if_not(text, is_plain_in_json) - text.begin();
    out += text.substr(0, plain);
    text.remove_prefix(plain);
  }
  out += '"';
}

/// Appends one row's value as JSON.
void append_json(const ValueFormatter& formatter, int64_t row, std::string& out) {
  const size_t start = out.size();
  const TextKind kind = formatter(row, out);
  if (kind == TextKind::kNull) out += "null";
  if (kind == TextKind::kWord || kind == TextKind::kString) quote_as_json(out, start);
}

template <class ListArray>
ValueFormatter lists(const arrow::DataType& type, const arrow::Array& values) {
  const auto& array = static_cast<const ListArray&>(values);
  return [&array, elements = make_formatter(*type.field(0), array.values())](int64_t row,
                                                                             std::string& out) {
    const int64_t first = array.value_offset(row);
    const int64_t end = first + array.value_length(row);
    out += '[';
    for (int64_t element = first; element < end; ++element) {
      if (element > first) out += ',';
      append_json(elements, element, out);
    }
    out += ']';
    return TextKind::kJson;
  };
}

/// A map is an object whose names are the texts of its keys.
ValueFormatter maps(const arrow::MapType& type, const arrow::MapArray& array) {
  const auto& entries = static_cast<const arrow::StructArray&>(*array.values());
  return [&array, keys = make_formatter(*type.key_field(), entries.field(0)),
          items = make_formatter(*type.item_field(), entries.field(1))](int64_t row,
                                                                        std::string& out) {
    out += '{';
    for (int64_t entry = array.value_offset(row); entry < array.value_offset(row + 1); ++entry) {
      if (entry > array.value_offset(row)) out += ',';
      const size_t start = out.size();
      keys(entry, out);
      quote_as_json(out, start);
      out += ':';
      append_json(items, entry, out);
    }
    out += '}';
    return TextKind::kJson;
  };
}

ValueFormatter dictionary_values(const arrow::Field& field, const arrow::DictionaryArray& array) {
  return [&array, entries = make_formatter(*field.WithType(array.dictionary()->type()),
                                           array.dictionary())](int64_t row, std::string& out) {
    return entries(array.GetValueIndex(row), out);
  };
}

ValueFormatter run_values(const arrow::RunEndEncodedArray& array) {
  return [span = arrow::ArraySpan(*array.data()),
          runs = make_formatter(*array.type()->field(1), array.values())](int64_t row,
                                                                          std::string& out) {
    return runs(arrow::ree_util::FindPhysicalIndex(span, row, span.offset), out);
  };
}

ValueFormatter union_values(const arrow::UnionArray& array) {
  std::vector<ValueFormatter> members(array.num_fields());
  for (int index = 0; index < array.num_fields(); ++index) {
    members[index] = make_formatter(*array.type()->field(index), array.field(index));
  }
  return [&array, members = std::move(members)](int64_t row, std::string& out) {
    const bool dense = array.mode() == arrow::UnionMode::DENSE;
    return members[array.child_id(row)](
        dense ? static_cast<const arrow::DenseUnionArray&>(array).value_offset(row) : row, out);
  };
}

ValueFormatter extension_values(const arrow::Field& field, const arrow::ExtensionArray& array) {
  std::shared_ptr<arrow::Field> storage = field.WithType(array.storage()->type());
  if (array.extension_type()->extension_name() == "arrow.uuid") {
    annotate(storage, annotation::kParquetType, "UUID");
  }
  return make_formatter(*storage, array.storage());
}

/// For the rows that the array's own bitmap does not mark as null.
ValueFormatter valid_values(const arrow::Field& field, const arrow::Array& values) {
  const arrow::DataType& type = *field.type();
  switch (values.type_id()) {
    case arrow::Type::NA:
      return [](int64_t, std::string&) { return TextKind::kNull; };
    case arrow::Type::LIST:
      return lists<arrow::ListArray>(type, values);
    case arrow::Type::LARGE_LIST:
      return lists<arrow::LargeListArray>(type, values);
    case arrow::Type::FIXED_SIZE_LIST:
      return lists<arrow::FixedSizeListArray>(type, values);
    case arrow::Type::LIST_VIEW:
      return lists<arrow::ListViewArray>(type, values);
    case arrow::Type::LARGE_LIST_VIEW:
      return lists<arrow::LargeListViewArray>(type, values);
    case arrow::Type::MAP:
      return maps(static_cast<const arrow::MapType&>(type),
                  static_cast<const arrow::MapArray&>(values));
    case arrow::Type::STRUCT:
      return make_object_formatter(type.fields(),
                                   static_cast<const arrow::StructArray&>(values).fields());
    case arrow::Type::DICTIONARY:
      return dictionary_values(field, static_cast<const arrow::DictionaryArray&>(values));
    case arrow::Type::RUN_END_ENCODED:
      return run_values(static_cast<const arrow::RunEndEncodedArray&>(values));
    case arrow::Type::SPARSE_UNION:
    case arrow::Type::DENSE_UNION:
      return union_values(static_cast<const arrow::UnionArray&>(values));
    case arrow::Type::EXTENSION:
      return extension_values(field, static_cast<const arrow::ExtensionArray&>(values));
    default:
      return make_annotated_formatter(field, values);
  }
}

}  // namespace

void require_text_forms(const arrow::FieldVector& fields, std::string_view subject) {
  for (const auto& field : fields) {
    if (!any_field({field}, is_variant)) continue;
    throw OutputError(
        "{}: column '{}' holds a VARIANT, which has no text form here; leave it out with --keep, "
        "or write Parquet",
        subject, field->name());
  }
}

ValueFormatter make_formatter(const arrow::Field& field,
                              const std::shared_ptr<arrow::Array>& values) {
  return [values, valid = valid_values(field, *values)](int64_t row, std::string& out) {
    return values->null_bitmap_data() && values->IsNull(row) ? TextKind::kNull : valid(row, out);
  };
}

ValueFormatter make_object_formatter(const arrow::FieldVector& fields,
                                     const arrow::ArrayVector& columns) {
  struct Member {
    std::string label;  ///< All that precedes the value, from the comma to the colon.
    ValueFormatter value;
  };
  std::vector<Member> members;
  for (size_t index = 0; index < fields.size(); ++index) {
    std::string name = fields[index]->name();
    quote_as_json(name, 0);
    members.push_back(
        {(index > 0 ? "," : "") + name + ':', make_formatter(*fields[index], columns[index])});
  }
  return [members = std::move(members)](int64_t row, std::string& out) {
    out += '{';
    for (const Member& member : members) {
      out += member.label;
      append_json(member.value, row, out);
    }
    out += '}';
    return TextKind::kJson;
  };
}

}  // namespace stoker
