#include <algorithm>
#include <array>
#include <tuple>

#include <arrow/type.h>

#include "stoker/base/strings.h"
#include "stoker/table/columns/image_column.h"
#include "stoker/table/json/json_first_rows.h"
#include "stoker/table/json/json_schema.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

// A key's name never chooses the rows. It only tells an ordinary file from an ambiguous one, which
// is refused.
constexpr auto kKeysOfTextsOrNotes = std::to_array<std::string_view>(
    {"message", "title", "description", "comment", "caption", "post", "review", "tweet"});
constexpr auto kKeysOfRows = std::to_array<std::string_view>(
    {"data", "items", "results", "result", "records", "rows", "values", "value", "hits", "entries",
     "documents", "docs", "texts", "sentences", "posts", "tweets", "statuses", "messages"});

bool is_key_among(const JsonType& place, const auto& keys) {
  return std::ranges::count(keys, fold_name(place.name)) > 0;
}

/// Whether `test` holds for a string in `object`, or in an object inside it.
bool has_json_string(const JsonType& object, const auto& test) {
  return std::ranges::any_of(object.children, [&](const JsonType& member) {
    if (member.kind == JsonType::Kind::kObject) return has_json_string(member, test);
    return member.kind == JsonType::Kind::kString && test(member);
  });
}

/// An array inside the sample's rows, which could hold the real ones.
struct InnerArray {
  std::string path;
  const JsonType* element = nullptr;
  bool has_text = false;  ///< Its objects have the requested column, or a key named as texts are.
  bool is_named_as_rows = false;
  bool may_be_tags = false;  ///< It holds single words, and nothing else suggests rows.

  bool holds_objects() const { return element->kind == JsonType::Kind::kObject; }
  auto rank() const {
    return std::tuple(has_text, is_named_as_rows, holds_objects(), !may_be_tags,
                      -std::ranges::count(path, '.'), element->values);
  }
};

class JsonInputChooser {
 public:
  JsonInputChooser(const JsonSample& sample, const ColumnRequest& request,
                   const std::optional<std::string>& rows_at)
      : sample_(sample),
        request_(request),
        has_rows_at_(rows_at),
        columns_(sample.row.arrow_type()->fields()) {
    const bool names_columns = request_.columns && !request_.columns->empty();
    std::string name = names_columns ? request_.columns->front() : request_.column.value_or("");
    if (!request_.template_inputs.empty()) name = request_.template_inputs.front().name;
    named_key_ = fold_name(name.substr(name.rfind('.') + 1));
    gather_arrays(sample.row, rows_at ? *rows_at + "." : "");
    std::ranges::stable_sort(arrays_, std::greater(), &InnerArray::rank);
  }

  std::vector<InputColumn> choose() const {
    if (sample_.row.count_fields() - 1 > kMaxColumns) {
      throw InputError("{} has more than the limit of {} columns, nested fields included{}",
                       sample_.first_path, kMaxColumns, advice());
    }
    std::vector<InputColumn> inputs;
    bool is_guess = false;
    try {
      if (const auto images = choose_image_column(columns_, request_)) {
        inputs = {*images};
      } else if (request_.columns) {
        std::vector<std::string> names = *request_.columns;
        const size_t others =
            std::erase_if(names, [&](const auto& name) { return !is_ours(name); });
        if (others == 0 || !names.empty()) inputs = require_columns(columns_, names);
      } else if (request_.column ? is_ours(*request_.column) : request_.template_inputs.empty()) {
        inputs = {require_text_input({request_.column
                                          ? *request_.column
                                          : guess_text_column(columns_, request_.pair_column)})};
        is_guess = !request_.column;
      }
      for (const NamedInput& input : further_inputs(request_)) {
        if (is_ours(input.name)) inputs.push_back(require_text_input(input));
      }
    } catch (const UsageError& error) {
      throw UsageError("{}{}", error.what(), advice());
    }

    if (has_rows_at_ || sample_.follows_known_rows) return inputs;
    if (is_guess) refuse_doubtful_text(inputs.front());
    if (request_.columns && request_.columns->empty()) refuse_doubtful_row();
    return inputs;
  }

 private:
  /// Whether only the rows' keys could give a column of that name.
  bool is_ours(const std::string& name) const {
    return !is_column_beside_json(name, sample_.first_path) || find_column_path(columns_, name);
  }

  void gather_arrays(const JsonType& object, const std::string& prefix) {
    using enum JsonType::Kind;
    for (const JsonType& member : object.children) {
      const std::string path = prefix + member.name;
      if (member.kind == kObject) gather_arrays(member, path + ".");
      if (member.kind != kArray) continue;

      const JsonType& element = member.children.front();
      InnerArray array{.path = printable(path),
                       .element = &element,
                       .is_named_as_rows = is_key_among(member, kKeysOfRows)};
      if (element.kind == kObject) {
        array.has_text = has_json_string(element, [&](const JsonType& text) {
          return named_key_.empty() ? is_json_text_key(text.name)
                                    : fold_name(text.name) == named_key_;
        });
        if (!array.has_text) gather_arrays(element, path + ".");
        const auto has_values = [](const JsonType& text) { return text.values > 0; };
        if (array.is_named_as_rows || array.has_text || has_json_string(element, has_values)) {
          arrays_.push_back(array);
        }
      } else if (element.kind == kString || element.kind == kArray) {
        const JsonType& cell = element.kind == kArray ? element.children.front() : element;
        array.may_be_tags = !array.is_named_as_rows && !cell.strings_have_words;
        if (array.is_named_as_rows || (cell.kind == kString && cell.values > 0))
          arrays_.push_back(array);
      }
    }
  }

  const JsonType& place_of(const ColumnPath& path) const {
    const JsonType* place = &sample_.row.children[path.column];
    for (const std::string& name : path.fields)
      place = &place->children[place->child_by_name.at(name)];
    return *place;
  }

  /// An object that is kept as JSON has a column of strings, but is no text.
  InputColumn require_text_input(const NamedInput& named) const {
    InputColumn input = require_text(columns_, named);
    if (place_of(input.path).kind != JsonType::Kind::kObjectAsText) return input;
    throw UsageError("the column \"{}\" holds objects, not text; the input's columns are {}",
                     input.name, list_columns(columns_));
  }

  /// The only string beside an array is often a page's query, status or cursor.
  void refuse_doubtful_text(const InputColumn& input) const {
    const JsonType& text = place_of(input.path);
    const bool could_be_text =
        text.strings_vary && (text.strings_have_words || is_key_among(text, kKeysOfTextsOrNotes));
    const auto could_hold_rows = [&](const InnerArray& array) {
      if (is_json_text_key(text.name)) {
        const bool is_only_row = sample_.has_one_row_a_file && !text.strings_vary;
        return array.has_text && (is_only_row || (array.is_named_as_rows && !could_be_text));
      }
      if (array.may_be_tags) {
        return !text.strings_vary && !text.strings_have_words &&
               !is_key_among(text, kKeysOfTextsOrNotes);
      }
      return !could_be_text || array.has_text || (array.holds_objects() && array.is_named_as_rows);
    };
    const auto array = std::ranges::find_if(arrays_, could_hold_rows);
    if (array == arrays_.end()) return;
    throw InputError(
        "cannot tell what the rows of {} are{}; to read \"{}\" of each outer object, "
        "give --column {}",
        sample_.first_path, advise_on(*array), input.name, input.name);
  }

  /// For a request of every column.
  void refuse_doubtful_row() const {
    const bool has_rows =
        !arrays_.empty() && arrays_.front().is_named_as_rows && arrays_.front().holds_objects();
    if (!sample_.has_one_row_a_file || (!has_rows && !is_keyed_table())) return;
    throw InputError("{} is one JSON object{}; to read it as one row, name its --columns",
                     sample_.first_path, advice());
  }

  /// As pandas' orients `columns` and `index` are.
  bool is_keyed_table() const {
    const auto is_numbered = [](const JsonType& object) {
      return object.kind == JsonType::Kind::kObjectAsText ||
             (object.kind == JsonType::Kind::kObject &&
              object.children.front().name.find_first_not_of("0123456789") == std::string::npos);
    };
    return is_numbered(sample_.row) || std::ranges::all_of(sample_.row.children, is_numbered);
  }

  static constexpr std::string_view kSaveAsRecords =
      "save an object for each row, as pandas does with orient=\"records\"";

  static std::string advise_on(const InnerArray& array) {
    if (array.element->kind == JsonType::Kind::kArray) {
      return fmt::format("; if the rows are the arrays in \"{}\", {}", array.path, kSaveAsRecords);
    }
    return fmt::format("; if the rows are in the array \"{0}\", give --rows-at {0}", array.path);
  }

  /// What to add to a message about the columns.
  std::string advice() const {
    const auto is_text = [](const JsonType& text) { return is_json_text_key(text.name); };
    if (!arrays_.empty() && !arrays_.front().may_be_tags) {
      const InnerArray& best = arrays_.front();
      const bool is_likely = best.is_named_as_rows || (best.has_text && !named_key_.empty());
      if (is_likely || !has_json_string(sample_.row, is_text)) return advise_on(best);
    }
    const auto is_nested = [](const JsonType& member) {
      return member.kind == JsonType::Kind::kObjectAsText || !member.children.empty();
    };
    if (sample_.has_one_row_a_file &&
        (is_keyed_table() || std::ranges::all_of(sample_.row.children, is_nested))) {
      return fmt::format("; if {} is a whole table in one object, {}", sample_.first_path,
                         kSaveAsRecords);
    }
    if (!sample_.search_was_cut_short) return "";
    return fmt::format("; only the first {} MiB of rows were searched", kJsonSearchBytes >> 20);
  }

  const JsonSample& sample_;
  const ColumnRequest& request_;
  bool has_rows_at_;
  arrow::FieldVector columns_;
  std::string named_key_;  ///< The folded last name of the column that the user gave, or "".
  std::vector<InnerArray> arrays_;  ///< The likeliest first.
};

}  // namespace

std::vector<InputColumn> choose_json_inputs(const JsonSample& sample, const ColumnRequest& request,
                                            const std::optional<std::string>& rows_at) {
  return naming_model(request.name,
                      [&] { return JsonInputChooser(sample, request, rows_at).choose(); });
}

}  // namespace stoker
