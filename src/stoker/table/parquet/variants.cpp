// The layouts are those of VariantEncoding.md and VariantShredding.md in Parquet's specification.

#include "stoker/table/parquet/variants.h"

#include <map>
#include <unordered_map>
#include <utility>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"

namespace stoker {
namespace {

bool is_shredded_variant(const arrow::DataType& type) {
  if (type.id() != arrow::Type::STRUCT) return false;
  const auto& parts = static_cast<const arrow::StructType&>(type);
  const auto has_bytes = [&](const std::string& name) {
    const auto part = parts.GetFieldByName(name);
    return part && part->type()->id() == arrow::Type::BINARY;
  };
  return has_bytes("metadata") && parts.GetFieldByName("typed_value") &&
         parts.num_fields() == (has_bytes("value") ? 3 : 2);
}

std::shared_ptr<arrow::Field> unshredded_field(const std::shared_ptr<arrow::Field>& field) {
  if (!is_shredded_variant(*field->type())) {
    return with_children(field, [](const auto& child, int) { return unshredded_field(child); });
  }
  return field->WithType(arrow::struct_({arrow::field("metadata", arrow::binary(), false),
                                         arrow::field("value", arrow::binary(), false)}));
}

/// Encodes the values of a shredded variant.
class VariantEncoder {
 public:
  explicit VariantEncoder(std::string_view subject) : subject_(subject) {}

  /// `metadata` must outlive this.
  std::string encode(std::string_view metadata, const arrow::Array& variant, int64_t row) {
    if (metadata != metadata_) read_names(metadata);
    std::string value;
    if (!append(variant, row, value)) value += kNull;
    return value;
  }

 private:
  static constexpr char kNull = 0;
  static constexpr int kObject = 2;
  static constexpr int kArray = 3;

  void require(bool is_valid) const {
    if (!is_valid) throw InputError("{}: a VARIANT is damaged; --keep can leave it out", subject_);
  }

  std::string_view take(std::string_view& bytes, size_t count) const {
    require(count <= bytes.size());
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }

  size_t take_number(std::string_view& bytes, size_t width) const {
    uint32_t number = 0;
    take(bytes, width).copy(reinterpret_cast<char*>(&number), width);
    return number;
  }

  static void append_number(size_t number, int width, std::string& out) {
    out.append(reinterpret_cast<const char*>(&number), width);
  }

  static int width_for(size_t largest) { return largest < 256 ? 1 : largest < 65536 ? 2 : 4; }

  void read_names(std::string_view metadata) {
    metadata_ = metadata;
    names_.clear();
    ids_.clear();
    const size_t width = (take_number(metadata, 1) >> 6) + 1;
    const size_t count = take_number(metadata, width);
    std::string_view ends = take(metadata, (count + 1) * width);
    for (size_t begin = take_number(ends, width); names_.size() < count;) {
      const size_t end = take_number(ends, width);
      require(begin <= end && end <= metadata.size());
      names_.push_back(metadata.substr(begin, end - begin));
      ids_.emplace(names_.back(), names_.size() - 1);
      begin = end;
    }
  }

  /// `group` has the fields `value` and `typed_value`, or one. Returns false if both are null.
  bool append(const arrow::Array& group, int64_t row, std::string& out) const {
    require(group.type_id() == arrow::Type::STRUCT);
    if (group.IsNull(row)) return false;
    const auto& parts = static_cast<const arrow::StructArray&>(group);
    const auto plain = parts.GetFieldByName("value");
    const auto typed = parts.GetFieldByName("typed_value");
    std::string_view rest;
    if (plain && plain->IsValid(row)) {
      require(plain->type_id() == arrow::Type::BINARY);
      rest = static_cast<const arrow::BinaryArray&>(*plain).GetView(row);
    }
    if (!typed || typed->IsNull(row)) {
      out += rest;
      return !rest.empty();
    }
    if (typed->type_id() == arrow::Type::STRUCT) {
      append_object(static_cast<const arrow::StructArray&>(*typed), row, rest, out);
    } else if (typed->type_id() == arrow::Type::LIST) {
      append_array(static_cast<const arrow::ListArray&>(*typed), row, out);
    } else {
      append_primitive(*typed, row, out);
    }
    return true;
  }

  /// `rest` is an object of the members that have no column, or empty.
  void append_object(const arrow::StructArray& typed, int64_t row, std::string_view rest,
                     std::string& out) const {
    struct Member {
      size_t id;
      size_t offset;
    };
    std::map<std::string_view, Member> members;
    if (!rest.empty()) {
      const size_t header = take_number(rest, 1);
      require((header & 3) == kObject);
      const size_t offset_width = (header >> 2 & 3) + 1;
      const size_t id_width = (header >> 4 & 3) + 1;
      const size_t count = take_number(rest, (header & 64) != 0 ? 4 : 1);
      std::string_view ids = take(rest, count * id_width);
      std::string_view offsets = take(rest, (count + 1) * offset_width);
      while (!ids.empty()) {
        const size_t id = take_number(ids, id_width);
        require(id < names_.size());
        members[names_[id]] = {id, take_number(offsets, offset_width)};
      }
    }
    std::string values(rest);
    for (int index = 0; index < typed.num_fields(); ++index) {
      const size_t offset = values.size();
      if (!append(*typed.field(index), row, values)) continue;
      const auto id = ids_.find(typed.type()->field(index)->name());
      require(id != ids_.end());
      members[id->first] = {id->second, offset};
    }

    const bool is_large = members.size() > 255;
    const int offset_width = width_for(values.size());
    const int id_width = width_for(names_.size());
    out += static_cast<char>(kObject | (offset_width - 1) << 2 | (id_width - 1) << 4 |
                             (is_large ? 64 : 0));
    append_number(members.size(), is_large ? 4 : 1, out);
    for (const auto& [name, member] : members) append_number(member.id, id_width, out);
    for (const auto& [name, member] : members) append_number(member.offset, offset_width, out);
    append_number(values.size(), offset_width, out);
    out += values;
  }

  void append_array(const arrow::ListArray& typed, int64_t row, std::string& out) const {
    std::string values;
    std::vector<size_t> offsets{0};
    for (int64_t at = typed.value_offset(row); at < typed.value_offset(row + 1); ++at) {
      if (!append(*typed.values(), at, values)) values += kNull;
      offsets.push_back(values.size());
    }
    const bool is_large = typed.value_length(row) > 255;
    const int width = width_for(values.size());
    out += static_cast<char>(kArray | (width - 1) << 2 | (is_large ? 16 : 0));
    append_number(typed.value_length(row), is_large ? 4 : 1, out);
    for (const size_t offset : offsets) append_number(offset, width, out);
    out += values;
  }

  /// The specification's number for a type of fixed width, other than a decimal; 0 if it has none.
  static int primitive_id(const arrow::DataType& type) {
    if (type.id() == arrow::Type::TIMESTAMP) {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      if (timestamp.unit() < arrow::TimeUnit::MICRO) return 0;
      return (timestamp.unit() == arrow::TimeUnit::NANO ? 18 : 12) +
             (timestamp.timezone().empty() ? 1 : 0);
    }
    // clang-format off
    switch (type.id()) {
      case arrow::Type::INT8: return 3;
      case arrow::Type::INT16: return 4;
      case arrow::Type::INT32: return 5;
      case arrow::Type::INT64: return 6;
      case arrow::Type::DOUBLE: return 7;
      case arrow::Type::DATE32: return 11;
      case arrow::Type::FLOAT: return 14;
      case arrow::Type::TIME64: return type.Equals(arrow::time64(arrow::TimeUnit::MICRO)) ? 17 : 0;
      case arrow::Type::FIXED_SIZE_BINARY: return type.byte_width() == 16 ? 20 : 0;
      default: return 0;
    }
    // clang-format on
  }

  void append_primitive(const arrow::Array& typed, int64_t row, std::string& out) const {
    const auto begin = [&](int id) { out += static_cast<char>(id << 2); };
    const auto append_bytes = [&](int count) {
      const int64_t start = (typed.offset() + row) * typed.type()->byte_width();
      out.append(typed.data()->GetValues<char>(1, start), count);
    };
    const arrow::Type::type id = typed.type_id();
    if (id == arrow::Type::BOOL) {
      begin(static_cast<const arrow::BooleanArray&>(typed).Value(row) ? 1 : 2);
    } else if (id == arrow::Type::BINARY || id == arrow::Type::STRING) {
      const std::string_view bytes = static_cast<const arrow::BinaryArray&>(typed).GetView(row);
      begin(id == arrow::Type::BINARY ? 15 : 16);
      append_number(bytes.size(), 4, out);
      out += bytes;
    } else if (id == arrow::Type::DECIMAL128) {
      const auto& decimal = static_cast<const arrow::DecimalType&>(*typed.type());
      const int size = decimal.precision() <= 9 ? 0 : decimal.precision() <= 18 ? 1 : 2;
      begin(8 + size);
      append_number(decimal.scale(), 1, out);
      append_bytes(4 << size);
    } else {
      require(primitive_id(*typed.type()) > 0);
      begin(primitive_id(*typed.type()));
      append_bytes(typed.type()->byte_width());
    }
  }

  std::string_view subject_;
  std::string_view metadata_;
  std::vector<std::string_view> names_;
  std::unordered_map<std::string_view, size_t> ids_;
};

}  // namespace

std::shared_ptr<arrow::DataType> unshredded_type(const std::shared_ptr<arrow::DataType>& type) {
  return unshredded_field(arrow::field("", type))->type();
}

std::shared_ptr<arrow::Array> unshredded(const std::shared_ptr<arrow::Array>& array,
                                         std::string_view subject) {
  const std::shared_ptr<arrow::ArrayData> data = array->data()->Copy();
  data->type = unshredded_type(array->type());
  if (data->type == array->type()) return array;
  if (!is_shredded_variant(*array->type())) {
    for (auto& child : data->child_data)
      child = unshredded(arrow::MakeArray(child), subject)->data();
    return arrow::MakeArray(data);
  }

  // The new fields share the struct's offset.
  const int index = static_cast<const arrow::StructType&>(*array->type()).GetFieldIndex("metadata");
  const arrow::BinaryArray metadata(data->child_data[index]);
  VariantEncoder encoder(subject);
  arrow::BinaryBuilder values;
  check(values.AppendEmptyValues(data->offset), subject);
  for (int64_t row = 0; row < data->length; ++row) {
    const bool is_there = array->IsValid(row) && metadata.IsValid(data->offset + row);
    check(values.Append(is_there ? encoder.encode(metadata.GetView(data->offset + row), *array, row)
                                 : ""),
          subject);
  }
  data->child_data = {metadata.data(), unwrap(values.Finish(), subject)->data()};
  return arrow::MakeArray(data);
}

}  // namespace stoker
