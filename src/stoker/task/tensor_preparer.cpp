#include <algorithm>
#include <charconv>
#include <functional>
#include <numeric>
#include <optional>

#include <arrow/array/array_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/value_parsing.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/task/column_preparers.h"
#include "stoker/task/text_column.h"

namespace stoker {
namespace {

int64_t count_of_values(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

/// Where list `index` begins among the values of `lists`.
int64_t list_offset(const arrow::Array& lists, int64_t index) {
  switch (lists.type_id()) {
    case arrow::Type::LIST:
      return static_cast<const arrow::ListArray&>(lists).value_offset(index);
    case arrow::Type::LARGE_LIST:
      return static_cast<const arrow::LargeListArray&>(lists).value_offset(index);
    default:
      return static_cast<const arrow::FixedSizeListArray&>(lists).value_offset(index);
  }
}

bool has_null_in(const arrow::Array& array, int64_t begin, int64_t end) {
  if (array.null_count() == 0) return false;
  for (int64_t index = begin; index < end; ++index) {
    if (array.IsNull(index)) return true;
  }
  return false;
}

/// Null where the text is not a number.
std::shared_ptr<arrow::Array> read_numbers(const arrow::Array& texts) {
  const TextReader read = make_text_reader(texts);
  arrow::DoubleBuilder numbers;
  for (int64_t row = 0; row < texts.length(); ++row) {
    std::string_view text = read(row).value_or("");
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    double number = 0;
    const bool is_number =
        arrow::internal::ParseValue<arrow::DoubleType>(text.data(), text.size(), &number);
    check(is_number ? numbers.Append(number) : numbers.AppendNull(), "reading numbers");
  }
  return unwrap(numbers.Finish(), "reading numbers");
}

/// One input column, as lists within lists around its values, from which rows are picked.
class TensorSource {
 public:
  TensorSource(std::string name, std::shared_ptr<arrow::Array> column, const Shape* declared,
               bool keeps_text)
      : name_(std::move(name)), column_(std::move(column)), declared_(declared), values_(column_) {
    while (true) {
      const arrow::Type::type id = values_->type_id();
      if (id == arrow::Type::EXTENSION) {
        values_ = static_cast<const arrow::ExtensionArray&>(*values_).storage();
      } else if (id == arrow::Type::DICTIONARY) {
        cast_values(static_cast<const arrow::DictionaryType&>(*values_->type()).value_type());
      } else if (arrow::is_list(id) && id != arrow::Type::MAP) {
        lists_.push_back(values_);
        values_ = arrow::MakeArray(values_->data()->child_data.front());
      } else {
        break;
      }
    }
    if (arrow::is_decimal(values_->type_id())) cast_values(arrow::float64());
    if (!keeps_text && holds_text(*values_->type())) values_ = read_numbers(*values_);
  }

  bool is_null(int64_t row) const { return column_->IsNull(row); }

  /// Finds the row's values, for `pick`. Gives what is wrong with them, if anything.
  std::optional<std::string> locate(int64_t row) {
    int64_t begin = row;
    int64_t end = row + 1;
    row_shape_.clear();
    for (const auto& lists : lists_) {
      const auto offset = [&](int64_t index) { return list_offset(*lists, index); };
      if (has_null_in(*lists, begin, end)) return fault("holds a null");
      row_shape_.push_back(begin < end ? offset(begin + 1) - offset(begin) : 0);
      for (int64_t index = begin; index < end; ++index) {
        if (offset(index + 1) - offset(index) != row_shape_.back()) return fault("is ragged");
      }
      begin = offset(begin);
      end = offset(end);
    }
    if (has_null_in(*values_, begin, end)) {
      return fault(lists_.empty() ? "is not a number" : "holds a null, or what is not a number");
    }
    if (declared_ && end - begin != count_of_values(*declared_)) {
      return fault(fmt::format("has {} numbers, which do not make the shape {}", end - begin,
                               shape_text(*declared_)));
    }
    row_begin_ = begin;
    return std::nullopt;
  }

  /// Adds the row that was last located.
  void pick() {
    if (begins_.empty()) shape_ = declared_ ? *declared_ : row_shape_;
    if (!declared_ && row_shape_ != shape_) {
      throw InputError(
          "the column \"{}\" has rows of the shapes {} and {}; --shapes makes errors of the odd "
          "ones, and --batch-format arrow passes them all on",
          name_, shape_text(shape_), shape_text(row_shape_));
    }
    begins_.push_back(row_begin_);
  }

  NamedColumn picked() const {
    const auto builder = unwrap(arrow::MakeBuilder(values_->type()), name_);
    const arrow::ArraySpan values(*values_->data());
    const int64_t size = count_of_values(shape_);
    check(builder->Reserve(size * std::ssize(begins_)), name_);
    for (const int64_t begin : begins_)
      check(builder->AppendArraySlice(values, begin, size), name_);
    return {name_, tensor_column(unwrap(builder->Finish(), name_), std::ssize(begins_), shape_)};
  }

 private:
  void cast_values(const std::shared_ptr<arrow::DataType>& type) {
    values_ = unwrap<InputError>(arrow::compute::Cast(*values_, type), name_);
  }

  std::string fault(std::string_view complaint) const {
    return fmt::format("the value of \"{}\" {}", name_, complaint);
  }

  std::string name_;
  std::shared_ptr<arrow::Array> column_;
  const Shape* declared_;
  arrow::ArrayVector lists_;  ///< The outermost first.
  std::shared_ptr<arrow::Array> values_;

  Shape row_shape_;
  int64_t row_begin_ = 0;
  Shape shape_;
  std::vector<int64_t> begins_;
};

class TensorPreparer final : public Preparer {
 public:
  TensorPreparer(std::vector<std::string> names, std::map<std::string, Shape> shapes,
                 bool keeps_text)
      : names_(std::move(names)), shapes_(std::move(shapes)), keeps_text_(keeps_text) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    std::vector<TensorSource> sources;
    for (size_t index = 0; index < inputs.size(); ++index) {
      add_source(names_.at(index), inputs[index], sources);
    }
    PreparedRows rows;
    int32_t picked = 0;
    for (int64_t row = 0; row < inputs.front()->length(); ++row) {
      if (locate(row, sources, rows.errors)) {
        for (TensorSource& source : sources) source.pick();
        ++picked;
      }
      rows.first_sequence.push_back(picked);
    }
    if (picked == 0) return rows;
    NamedColumns columns;
    for (const TensorSource& source : sources) columns.push_back(source.picked());
    rows.sequences = checked_batch(columns, picked, "the input");
    return rows;
  }

 private:
  void add_source(const std::string& name, const std::shared_ptr<arrow::Array>& column,
                  std::vector<TensorSource>& sources) const {
    if (column->type_id() != arrow::Type::STRUCT) {
      const auto shape = shapes_.find(name);
      sources.emplace_back(name, column, shape == shapes_.end() ? nullptr : &shape->second,
                           keeps_text_);
      return;
    }
    const auto& fields = static_cast<const arrow::StructArray&>(*column);
    for (int index = 0; index < fields.num_fields(); ++index) {
      add_source(name + "." + column->type()->field(index)->name(),
                 unwrap(fields.GetFlattenedField(index), name), sources);
    }
  }

  static bool locate(int64_t row, std::vector<TensorSource>& sources,
                     std::vector<RowError>& errors) {
    const auto is_null = [row](const TensorSource& source) { return source.is_null(row); };
    if (std::ranges::any_of(sources, is_null)) return false;
    for (TensorSource& source : sources) {
      if (std::optional<std::string> fault = source.locate(row)) {
        errors.push_back({row, std::move(*fault)});
        return false;
      }
    }
    return true;
  }

  std::vector<std::string> names_;
  std::map<std::string, Shape> shapes_;
  bool keeps_text_;
};

Shape parse_shape(const std::string& text) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  Shape shape;
  for (const std::string& word : split(text, 'x')) {
    int32_t size = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), size);
    shape.push_back(size);
    if (end != word.data() + word.size() || size < 1 || count_of_values(shape) > kMostValues) {
      throw UsageError("--shapes takes a column's name and shape, as in pixels=28x28, not '{}'",
                       text);
    }
  }
  return shape;
}

}  // namespace

std::map<std::string, Shape> parse_shapes(const std::vector<std::string>& shapes,
                                          const std::vector<std::string>& names) {
  std::map<std::string, Shape> parsed;
  for (const std::string& text : shapes) {
    const size_t equals = text.rfind('=');
    const bool is_named = equals != std::string::npos;
    const std::string name = is_named || names.size() != 1 ? text.substr(0, equals) : names.front();
    if (std::ranges::count(names, name) == 0) {
      throw UsageError("--shapes names \"{}\", which is not one of the model's --columns", name);
    }
    parsed[name] = parse_shape(is_named ? text.substr(equals + 1) : text);
  }
  return parsed;
}

std::unique_ptr<Preparer> make_tensor_preparer(std::vector<std::string> names,
                                               std::map<std::string, Shape> shapes,
                                               bool keeps_text) {
  return std::make_unique<TensorPreparer>(std::move(names), std::move(shapes), keeps_text);
}

}  // namespace stoker
