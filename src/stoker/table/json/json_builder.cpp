#include "stoker/table/json/json_builder.h"

#include <algorithm>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/json/json_first_rows.h"
#include "stoker/table/json/json_parser.h"

namespace stoker {
namespace {

constexpr std::string_view kReadingJson = "reading JSON";

/// Fills the column of one place in the rows.
struct JsonColumn {
  /// The value that the current object has for a member, and which of its members that is.
  struct Slot {
    int position = -1;
    bool is_respelled = false;
    simdjson::dom::element value;
  };

  const JsonType* type = nullptr;
  arrow::ArrayBuilder* builder = nullptr;  ///< Null for a column that is not read.
  std::vector<JsonColumn> children;
  Slot slot;
  std::vector<size_t> text_requests;   ///< Those whose text is here or further in.
  std::vector<size_t> value_requests;  ///< Those that read it as other than text.
  bool is_carried = true;
  bool takes_any_kind = false;

  /// On the way to a requested text: the members that share its folded name, itself included.
  std::vector<const JsonColumn*> case_variants;

  void attach(const JsonType& json_type, arrow::ArrayBuilder* array_builder) {
    type = &json_type;
    builder = array_builder;
    children.resize(json_type.children.size());
    for (int index = 0; index < std::ssize(children); ++index) {
      children[index].attach(json_type.children[index],
                             json_type.kind == JsonType::Kind::kArray
                                 ? static_cast<arrow::ListBuilder*>(builder)->value_builder()
                                 : builder->child(index));
    }
  }
};

template <class Builder, class Value>
bool append_scalar(arrow::ArrayBuilder* builder, simdjson::dom::element element) {
  Value value;
  if (element.get(value) != simdjson::SUCCESS) return false;
  check(static_cast<Builder*>(builder)->Append(value), kReadingJson);
  return true;
}

/// False for an integer that a double may not hold exactly.
bool is_exact_as_double(simdjson::dom::element value) {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  if (value.type() != simdjson::dom::element_type::INT64) {
    return value.type() == simdjson::dom::element_type::DOUBLE;
  }
  const int64_t integer = value.get_int64().value_unsafe();
  return -kLargestExact <= integer && integer <= kLargestExact;
}

/// For a value on the way to a requested text that does not fit `column`.
std::string other_kind_fault(const JsonColumn& column) {
  const JsonType::Kind kind = column.type->kind;
  return fmt::format("the value of \"{}\" {}", column.type->name,
                     kind == JsonType::Kind::kString ? "is not a string"
                     : kind == JsonType::Kind::kObject
                         ? "is not an object"
                         : "does not have the type of the first rows");
}

class JsonBuilder final : public RowBuilder {
 public:
  JsonBuilder(const JsonType& row, const Selection& selection, JsonBuilderOptions options)
      : options_(std::move(options)), faults_(selection.requests.size()) {
    row_.type = &row;
    row_.children.resize(row.children.size());
    for (const int field : selection.fields) {
      if (field == std::ssize(row.children)) {
        extra_ = std::make_unique<arrow::StringBuilder>();
        continue;
      }
      const JsonType& type = row.children[field];
      builders_.push_back(unwrap(arrow::MakeBuilder(type.arrow_type()), kReadingJson));
      row_.children[field].attach(type, builders_.back().get());
      row_.children[field].takes_any_kind =
          options_.keeps_without_extra &&
          (type.kind == JsonType::Kind::kString || type.kind == JsonType::Kind::kObjectAsText);
      overhead_ += static_cast<int64_t>(type.count_fields() * sizeof(int64_t));
    }

    for (const int field : selection.uncarried_fields) {
      if (field < std::ssize(row.children)) row_.children[field].is_carried = false;
    }
    for (size_t request = 0; request < faults_.size(); ++request) {
      for (const auto& [field, path] : selection.requests[request].inputs) {
        if (field >= std::ssize(row.children)) continue;
        row_.children[field].takes_any_kind = false;
        if (selection.requests[request].reads_text) {
          mark_text(request, field, path);
        } else {
          row_.children[field].value_requests.push_back(request);
        }
      }
    }
  }

  std::string append(const Record& record) override {
    for (std::string& fault : faults_) fault.clear();
    const std::optional<simdjson::dom::object> object = parser_.parse(record.content);
    if (!object) {
      for (auto& builder : builders_) check(builder->AppendNull(), kReadingJson);
      if (extra_) check(extra_->Append(escape_invalid_utf8(record.content)), kReadingJson);
      return std::string(parser_.fault());
    }

    extras_.clear();
    row_text_ = record.content;
    member_texts_.clear();
    for (size_t request = 0; request < options_.missing.size(); ++request) {
      std::set<std::string> missing = options_.missing[request];
      erase_held_paths(*object, missing);
      if (missing.empty()) continue;
      faults_[request] = fmt::format("the file has no key \"{}\"", *missing.begin());
    }
    if (!append_members(row_, *object, &extras_) || !parser_.lost_numbers().empty()) {
      return keep_extras(*object);
    }
    if (extra_) check(extra_->AppendNull(), kReadingJson);
    return {};
  }

  std::span<const std::string> request_faults() const override { return faults_; }

  arrow::ArrayVector finish() override {
    arrow::ArrayVector arrays;
    for (auto& builder : builders_) arrays.push_back(unwrap(builder->Finish(), kReadingJson));
    if (extra_) arrays.push_back(unwrap(extra_->Finish(), kReadingJson));
    return arrays;
  }

  int64_t row_overhead() const override { return overhead_; }

 private:
  void mark_text(size_t request, int field, const std::vector<std::string>& path) {
    JsonColumn* column = &mark_member(request, row_, field);
    for (const std::string& name : path) {
      const int member = find_member(*column->type, name);
      if (member < 0) break;
      column = &mark_member(request, *column, member);
    }
  }

  static JsonColumn& mark_member(size_t request, JsonColumn& parent, int index) {
    JsonColumn& column = parent.children[index];
    column.text_requests.push_back(request);
    column.case_variants.clear();
    const auto [first, last] =
        parent.type->children_by_folded_name.equal_range(fold_name(column.type->name));
    for (auto variant = first; variant != last; ++variant) {
      column.case_variants.push_back(&parent.children[variant->second]);
    }
    return column;
  }

  /// The member of `type` that a key stands for, or -1.
  int find_member(const JsonType& type, std::string_view key) const {
    if (const auto exact = type.child_by_name.find(key); exact != type.child_by_name.end()) {
      return exact->second;
    }
    const std::string folded = fold_name(key);
    const auto alike = type.children_by_folded_name.lower_bound(folded);
    if (alike == type.children_by_folded_name.end() || alike->first != folded) return -1;
    if (options_.findings) options_.findings->has_other_spelling = true;
    return alike->second;
  }

  /// The current row's `"key": value` texts.
  const std::vector<std::string_view>& member_texts() {
    if (member_texts_.empty()) member_texts_ = split_json_members(row_text_);
    return member_texts_;
  }

  /// Returns whether all of the object had a place; `extras` gets the positions of members that did
  /// not. Of two members for one column, the one that is spelled as the column counts, or else the
  /// later one.
  bool append_members(JsonColumn& column, simdjson::dom::object object, std::vector<int>* extras) {
    bool fits = true;
    const auto add_extra = [&](int position) {
      fits = false;
      if (extras) extras->push_back(position);
    };

    const JsonType& type = *column.type;
    for (JsonColumn& child : column.children) child.slot = {};
    int position = 0;
    size_t index = 0;  // Keys mostly come in the order that they had in the sample.
    for (auto member = object.begin(); member != object.end(); ++member, ++position, ++index) {
      bool is_respelled = false;
      if (index >= type.children.size() || type.children[index].name != member.key()) {
        const int found = find_member(type, member.key());
        if (found < 0) {
          add_extra(position);
          continue;
        }
        index = found;
        is_respelled = type.children[index].name != member.key();
      }
      JsonColumn& child = column.children[index];
      if (child.slot.position >= 0) {
        const bool gives_way = is_respelled && !child.slot.is_respelled;
        if (child.builder) add_extra(gives_way ? position : child.slot.position);
        if (gives_way) continue;
      }
      child.slot = {.position = position, .is_respelled = is_respelled, .value = member.value()};
    }

    for (JsonColumn& child : column.children) {
      if (!child.builder) continue;
      for (const JsonColumn* variant : child.case_variants) {
        if (child.slot.position < 0) child.slot = variant->slot;
      }
      if (child.slot.position < 0) {
        check(child.builder->AppendNull(), kReadingJson);
        if (!child.text_requests.empty() && !type.has_several_texts)
          find_renamed_text(child, object);
      } else if (child.takes_any_kind) {
        append_any_kind(child);
      } else if (!append_value(child, child.slot.value)) {
        add_extra(child.slot.position);
      }
    }
    return fits;
  }

  /// For an object that lacks a requested text. That means null, unless the object comes from a
  /// source that has another name for it, as tweets have `text` or `full_text`.
  void find_renamed_text(const JsonColumn& text, simdjson::dom::object object) {
    if (!is_json_text_key(text.type->name)) return;
    std::optional<std::string_view> other;
    for (const auto [key, value] : object) {
      if (value.is_string() && is_json_text_key(key)) other = key;
    }
    for (const size_t request : text.text_requests) {
      if (!other || !faults_[request].empty()) continue;
      faults_[request] =
          fmt::format(R"(the row has no key "{}", but has "{}")", text.type->name, *other);
    }
  }

  /// For a member of the row itself.
  void append_any_kind(const JsonColumn& column) {
    const simdjson::dom::element value = column.slot.value;
    auto& strings = static_cast<arrow::StringBuilder&>(*column.builder);
    if (append_leaf(JsonType::Kind::kString, &strings, value) || append_pieces(column, value))
      return;
    if (parser_.lost_numbers().empty()) {
      if (value.is_null()) return check(strings.AppendNull(), kReadingJson);
      if (append_leaf(column.type->kind, &strings, value)) return;
    }
    const std::string_view member = member_texts()[column.slot.position];
    const std::string_view text = member.substr(
        skip_json_space(member, member.find(':', find_json_value_end(member, 0)) + 1));
    check(text == "null" || text == "NaN" ? strings.AppendNull() : strings.Append(text),
          kReadingJson);
  }

  bool append_pieces(const JsonColumn& column, simdjson::dom::element value) {
    if (!column.type->joins_pieces || !value.is_array() ||
        !join_text_pieces(value.get_array().value_unsafe(), joined_)) {
      return false;
    }
    check(static_cast<arrow::StringBuilder*>(column.builder)->Append(joined_), kReadingJson);
    if (options_.findings) options_.findings->has_pieces = true;
    return true;
  }

  /// Appends as much of the value as has the column's type, and returns whether that is all of it.
  bool append_value(JsonColumn& column, simdjson::dom::element value) {
    using Kind = JsonType::Kind;
    const Kind kind = column.type->kind;
    if (kind == Kind::kObject && value.is_object()) {
      check(static_cast<arrow::StructBuilder*>(column.builder)->Append(), kReadingJson);
      return append_members(column, value.get_object().value_unsafe(), nullptr);
    }
    if (kind == Kind::kArray && value.is_array()) {
      check(static_cast<arrow::ListBuilder*>(column.builder)->Append(), kReadingJson);
      bool fits = true;
      for (const auto item : value.get_array()) fits &= append_value(column.children[0], item);
      return fits;
    }
    if (append_leaf(kind, column.builder, value)) return true;
    // The pieces themselves go to `_extra`, if all of it is carried.
    if (append_pieces(column, value)) return !extra_ || options_.keeps_without_extra;

    check(column.builder->AppendNull(), kReadingJson);
    if (value.is_null()) return true;
    for (const size_t request : column.text_requests) faults_[request] = other_kind_fault(column);
    return false;
  }

  static bool append_leaf(JsonType::Kind kind, arrow::ArrayBuilder* builder,
                          simdjson::dom::element value) {
    switch (kind) {
      case JsonType::Kind::kString:
        return append_scalar<arrow::StringBuilder, std::string_view>(builder, value);
      case JsonType::Kind::kInteger:
        return append_scalar<arrow::Int64Builder, int64_t>(builder, value);
      case JsonType::Kind::kUnsigned:
        return append_scalar<arrow::UInt64Builder, uint64_t>(builder, value);
      case JsonType::Kind::kDouble:
        return is_exact_as_double(value) &&
               append_scalar<arrow::DoubleBuilder, double>(builder, value);
      case JsonType::Kind::kBoolean:
        return append_scalar<arrow::BooleanBuilder, bool>(builder, value);
      case JsonType::Kind::kObjectAsText:
        if (!value.is_object()) return false;
        check(static_cast<arrow::StringBuilder*>(builder)->Append(simdjson::to_string(value)),
              kReadingJson);
        return true;
      default:
        return false;
    }
  }

  /// Puts the members that had no place into `_extra` or, if that is not carried, a carried
  /// column's value into the row's error. Returns the fault of the whole row, or "".
  std::string keep_extras(simdjson::dom::object object) {
    const std::vector<std::string_view>& members = member_texts();
    for (const char* number : parser_.lost_numbers()) {
      const auto after = std::ranges::upper_bound(
          members, number, {}, [](std::string_view text) { return text.data(); });
      extras_.push_back(static_cast<int>(after - members.begin()) - 1);
    }
    std::ranges::sort(extras_);
    extras_.erase(std::ranges::unique(extras_).begin(), extras_.end());

    std::vector<const JsonColumn*> mismatches;
    for (const JsonColumn& column : row_.children) {
      if (!column.builder || column.takes_any_kind ||
          !std::ranges::binary_search(extras_, column.slot.position)) {
        continue;
      }
      fail_requests(column);
      if (!column.is_carried && column.value_requests.empty()) continue;
      mismatches.push_back(&column);
      if (options_.findings) {
        options_.findings->mismatched_fields.insert(
            static_cast<int>(&column - row_.children.data()));
      }
    }
    if (!extra_) return quote_in_faults(mismatches);
    if (options_.keeps_without_extra) {
      const std::string text = join_members(mismatches, [](const JsonColumn&) { return true; });
      check(text.empty() ? extra_->AppendNull() : extra_->Append('{' + text + '}'), kReadingJson);
    } else {
      append_extra(object);
    }
    return {};
  }

  /// For a member of the row whose value does not fit its column.
  void fail_requests(const JsonColumn& column) {
    for (const size_t request : column.value_requests) {
      if (!faults_[request].empty()) continue;
      faults_[request] = fmt::format("the value of \"{}\" does not have the type of the first rows",
                                     column.type->name);
    }
    if (!column.slot.value.is_null()) return;
    for (const size_t request : column.text_requests) {  // A number that no type holds.
      faults_[request] = other_kind_fault(column);
    }
  }

  /// The current row's `"key": value` texts for those of `columns` that pass `test`.
  std::string join_members(const std::vector<const JsonColumn*>& columns, const auto& test) const {
    std::string text;
    for (const JsonColumn* column : columns) {
      if (test(*column)) (text += text.empty() ? "" : ",") += member_texts_[column->slot.position];
    }
    return text;
  }

  /// Adds the values that no column could hold to the faults of the requests that they concern, and
  /// returns the fault of the whole row. A requested scalar concerns only those that request it.
  std::string quote_in_faults(const std::vector<const JsonColumn*>& mismatches) {
    const auto concerns_all = [](const JsonColumn& column) {
      const bool is_requested = !column.text_requests.empty() || !column.value_requests.empty();
      return column.is_carried && (!is_requested || !column.children.empty());
    };
    const auto describe = [](const std::string& members) {
      return members.empty()
                 ? members
                 : fmt::format("{} does not have the type of the first rows; add {} to --keep",
                               members, kExtraColumn);
    };
    const std::string common = join_members(mismatches, concerns_all);
    for (size_t request = 0; request < faults_.size(); ++request) {
      const std::string own = join_members(mismatches, [&](const JsonColumn& column) {
        return concerns_all(column) || std::ranges::count(column.value_requests, request) > 0 ||
               (column.is_carried && std::ranges::count(column.text_requests, request) > 0);
      });
      std::string& fault = faults_[request];
      if (fault.empty()) {
        if (own != common) fault = describe(own);
      } else if (!own.empty()) {
        fault += ": " + own;
      }
    }
    return describe(common);
  }

  void append_extra(simdjson::dom::object object) {
    // Our own output can be read again: an `_extra` that is the only extra member stays as it is.
    simdjson::dom::element earlier;
    if (extras_.size() == 1 && parser_.lost_numbers().empty() &&
        object[kExtraColumn].get(earlier) == simdjson::SUCCESS &&
        (earlier.is_null() || earlier.is_string())) {
      if (!append_leaf(JsonType::Kind::kString, extra_.get(), earlier)) {
        check(extra_->AppendNull(), kReadingJson);
      }
      return;
    }
    std::string text;
    for (const int position : extras_)
      (text += text.empty() ? '{' : ',') += member_texts_[position];
    check(extra_->Append(text + '}'), kReadingJson);
  }

  JsonBuilderOptions options_;
  JsonRowParser parser_;
  JsonColumn row_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders_;
  std::unique_ptr<arrow::StringBuilder> extra_;
  int64_t overhead_ = 0;

  // Of the current row.
  std::string_view row_text_;
  std::vector<std::string_view> member_texts_;
  std::vector<int> extras_;
  std::string joined_;
  std::vector<std::string> faults_;  ///< By request.
};

}  // namespace

std::unique_ptr<RowBuilder> make_json_builder(const JsonType& row, const Selection& selection,
                                              JsonBuilderOptions options) {
  return std::make_unique<JsonBuilder>(row, selection, std::move(options));
}

}  // namespace stoker
