#include "stoker/table/json/json_schema.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <set>

#include <arrow/type.h>

#include "stoker/base/strings.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/json/json_first_rows.h"
#include "stoker/table/json/json_known_columns.h"
#include "stoker/table/json/json_parser.h"
#include "stoker/table/limits.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

// These decide a job's output schema: changing them stops old jobs from resuming.
constexpr int64_t kSampleRows = 10'000;
constexpr size_t kSampleBytes = size_t{8} << 20;
constexpr size_t kMaxNestedKeys = 256;

/// Whether `text` could be words, as a name, a URL, a token or a date could not.
bool looks_like_words(std::string_view text) {
  return !text.empty() && !std::isdigit(static_cast<unsigned char>(text.front())) &&
         std::ranges::any_of(text, [](unsigned char byte) { return byte == ' ' || byte >= 0x80; });
}

/// What the sample holds at one place in its rows.
class SeenValues {
 public:
  using Kind = JsonType::Kind;

  void add(simdjson::dom::element value) {
    using simdjson::dom::element_type;
    switch (value.type()) {
      case element_type::NULL_VALUE:
        return;
      case element_type::STRING:
        return add_string(value.get_string().value_unsafe());
      case element_type::BOOL:
        return count(Kind::kBoolean);
      case element_type::INT64:
        has_negative_ |= value.get_int64().value_unsafe() < 0;
        return count(Kind::kInteger);
      case element_type::UINT64:
        has_huge_ = true;
        return count(Kind::kInteger);
      case element_type::DOUBLE:
        has_fraction_ = true;
        return count(Kind::kInteger);
      case element_type::OBJECT:
        return add_object(value.get_object().value_unsafe(), kMaxNestedKeys);
      case element_type::ARRAY:
        return add_array(value.get_array().value_unsafe());
    }
  }

  /// Keeps no more than one key past `max_keys`.
  void add_object(simdjson::dom::object object, size_t max_keys) {
    count(Kind::kObject);
    int texts = 0;
    for (const auto [key, value] : object) {
      SeenValues* member = member_for(key, max_keys);
      if (!member) continue;
      Spellings& spellings = spellings_[member->spellings_index_];
      if (spellings.members.size() > 1 && member->latest_object_ != count_of(Kind::kObject)) {
        spellings.are_distinct |= spellings.latest_object == count_of(Kind::kObject);
      }
      spellings.latest_object = member->latest_object_ = count_of(Kind::kObject);
      member->add(value);
      texts += member->has_text_key_ ? 1 : 0;
    }
    has_several_texts_ |= texts > 1;
  }

  JsonType settle_members(ChangedRules& rules, std::string_view left_out = {}) const {
    JsonType type;
    type.name = key_;
    type.kind = Kind::kObject;
    type.has_several_texts = has_several_texts_;
    for (const SeenValues& member : members_) {
      if (!left_out.empty() && member.key_ == left_out) continue;
      if (!type.child_by_name.emplace(member.key_, type.children.size()).second) continue;
      type.children_by_folded_name.emplace(fold_name(member.key_), type.children.size());

      const Spellings& spellings = spellings_[member.spellings_index_];
      if (spellings.members.size() == 1 || spellings.are_distinct) {
        type.children.push_back(member.settle(rules));
        continue;
      }
      rules.note(std::string(kJsonSpellingRule));
      SeenValues all;
      all.key_ = member.key_;
      for (const size_t index : spellings.members) {
        type.child_by_name.emplace(members_[index].key_, type.children.size());
        all.absorb(members_[index]);
      }
      type.children.push_back(all.settle(rules));
    }
    return type;
  }

 private:
  /// The members whose keys have one folded name.
  struct Spellings {
    std::vector<size_t> members;
    int64_t latest_object = 0;
    bool are_distinct = false;  ///< One object had two of them.
  };

  void count(Kind kind) { ++counts_[static_cast<size_t>(kind)]; }
  int64_t count_of(Kind kind) const { return counts_[static_cast<size_t>(kind)]; }

  void add_string(std::string_view text) {
    count(Kind::kString);
    strings_with_words_ += looks_like_words(text) ? 1 : 0;
    if (strings_vary_) return;
    const size_t hash = std::hash<std::string_view>()(text);
    strings_vary_ = std::exchange(string_hash_, hash).value_or(hash) != hash;
  }

  void add_array(simdjson::dom::array list) {
    count(Kind::kArray);
    element_.resize(1);
    for (const simdjson::dom::element item : list) element_[0].add(item);
    std::string text;
    if (is_named_text_ && join_text_pieces(list, text)) ++texts_in_pieces_;
  }

  /// Null for a new key past `max_keys`.
  SeenValues* member_for(std::string_view key, size_t max_keys) {
    if (const auto found = member_by_key_.find(key); found != member_by_key_.end()) {
      return &members_[found->second];
    }
    if (members_.size() > max_keys) return nullptr;
    const auto [alike, is_new] = spellings_by_name_.emplace(fold_name(key), spellings_.size());
    if (is_new) spellings_.emplace_back();
    spellings_[alike->second].members.push_back(members_.size());
    member_by_key_.emplace(key, members_.size());
    SeenValues& member = members_.emplace_back();
    member.key_ = key;
    member.is_named_text_ = alike->first == "text";
    member.has_text_key_ = is_json_text_key(key);
    member.spellings_index_ = alike->second;
    return &member;
  }

  void absorb(const SeenValues& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
    has_negative_ |= other.has_negative_;
    has_huge_ |= other.has_huge_;
    has_several_texts_ |= other.has_several_texts_;
    has_fraction_ |= other.has_fraction_;
    is_named_text_ |= other.is_named_text_;
    texts_in_pieces_ += other.texts_in_pieces_;
    strings_with_words_ += other.strings_with_words_;
    strings_vary_ |= other.strings_vary_ ||
                     (string_hash_ && other.string_hash_ && string_hash_ != other.string_hash_);
    if (!string_hash_) string_hash_ = other.string_hash_;
    for (const SeenValues& element : other.element_) {
      element_.resize(1);
      element_[0].absorb(element);
    }
    for (const SeenValues& theirs : other.members_) {
      SeenValues* member = member_for(theirs.key_, kMaxNestedKeys);
      if (!member) continue;
      member->absorb(theirs);
      spellings_[member->spellings_index_].are_distinct |=
          other.spellings_[theirs.spellings_index_].are_distinct;
    }
  }

  JsonType settle(ChangedRules& rules) const {
    auto counts = counts_;
    counts[static_cast<size_t>(Kind::kString)] += texts_in_pieces_;
    counts[static_cast<size_t>(Kind::kArray)] -= texts_in_pieces_;

    JsonType type;
    type.name = key_;
    type.kind = static_cast<Kind>(std::ranges::max_element(counts) - counts.begin());
    if (type.kind == Kind::kObject) {
      const bool is_struct = !members_.empty() && members_.size() <= kMaxNestedKeys;
      if (is_struct) return settle_members(rules);
      type.kind = Kind::kObjectAsText;
    } else if (type.kind == Kind::kArray) {
      type.children.push_back(element_[0].settle(rules));
      type.children[0].values = std::reduce(element_[0].counts_.begin(), element_[0].counts_.end());
    } else if (type.kind == Kind::kInteger && has_fraction_) {
      type.kind = Kind::kDouble;
    } else if (type.kind == Kind::kInteger && has_huge_ && !has_negative_) {
      type.kind = Kind::kUnsigned;
    } else if (type.kind == Kind::kString) {
      type.joins_pieces = is_named_text_;
      if (texts_in_pieces_ > 0) rules.note(std::string(kJsonPiecesRule));
      type.values = count_of(Kind::kString);
      type.strings_vary = strings_vary_;
      type.strings_have_words = 2 * strings_with_words_ > type.values;
    }
    return type;
  }

  std::string key_;
  bool is_named_text_ = false;
  bool has_text_key_ = false;
  size_t spellings_index_ = 0;  ///< Into the parent's `spellings_`.
  int64_t latest_object_ = 0;   ///< Which of the parent's objects last had this key.

  std::array<int64_t, static_cast<size_t>(Kind::kArray) + 1> counts_{};  ///< Numbers as kInteger.
  bool has_negative_ = false;
  bool has_huge_ = false;
  bool has_fraction_ = false;
  bool has_several_texts_ = false;
  bool strings_vary_ = false;
  std::optional<size_t> string_hash_;
  int64_t strings_with_words_ = 0;
  int64_t texts_in_pieces_ = 0;

  std::vector<SeenValues> members_;
  std::map<std::string, size_t, std::less<>> member_by_key_;
  std::vector<Spellings> spellings_;
  std::map<std::string, size_t> spellings_by_name_;
  std::vector<SeenValues> element_;  ///< One, once there has been an array.
};

/// Says what a file is whose first row is `row`, which is not an object.
std::string describe_other_json(std::string_view row) {
  row.remove_prefix(skip_json_space(row, 0));
  if (!row.starts_with('[')) return "check --input-format";
  return "a row must be an object with keys, not an array or a bare string: pandas writes those "
         "with "
         "orient=\"records\", and jq -c '.[] | {text: .}' makes them of an array of strings";
}

class JsonSampler {
 public:
  JsonSampler(const TextFile& first, std::span<const ColumnRequest> requests)
      : context_(first.context()) {
    for (const ColumnRequest& request : requests) {
      for (const std::string& name : named_columns(request)) unseen_.insert(fold_name(name));
    }
    std::erase_if(unseen_,
                  [&](const auto& name) { return is_column_beside_json(name, first.file().path); });
  }

  bool is_done() const { return is_full() && (unseen_.empty() || bytes_ >= kJsonSearchBytes); }

  void add(const TextFile& file) {
    JsonFirstRows rows(file);
    std::optional<Record> record = first_row(file, rows);
    if (record && files_with_rows_++ == 0) first_path_ = file.file().path;
    for (bool is_first = true; record; record = is_done() ? std::nullopt : rows.next()) {
      if (const auto object = parser_.parse(record->content)) {
        add_row(*object);
      } else if (is_first) {
        explain_first_row(file, rows.line(), record->content);
      }
      is_first = false;
      ++rows_;
      bytes_ += record->content.size();
    }
    if (!rows.pages()) return;
    has_found_path_ |= rows.pages()->has_found_path();
    if (!has_found_path_ && rows.pages()->finished_pages() > 0)
      lacks_path_.emplace(std::move(rows));
  }

  JsonSample finish(const std::vector<const TextFile*>& files,
                    std::span<const ColumnRequest> requests) const {
    const bool is_first = !context_.options.joins_earlier_rows();
    if (is_first && lacks_path_ && !has_found_path_) lacks_path_->refuse_path();
    if (is_first && rows_ > 0 && !has_object_) {
      throw InputError("the input does not begin with JSON objects ({}); {}", first_fault_,
                       advice_);
    }
    JsonSample sample{.row = seen_.settle_members(*context_.changed_rules, kExtraColumn),
                      .first_path = rows_ > 0 ? first_path_ : files.front()->file().path,
                      .has_one_row_a_file = rows_ == files_with_rows_,
                      .search_was_cut_short = !unseen_.empty() && is_done(),
                      .has_late_rows = has_late_rows_,
                      .follows_known_rows = !is_first};
    if (!is_first && (rows_ > 0 || lacks_path_)) fit_known_columns(sample.row, files, requests);
    if (rows_ > 0 && sample.row.children.empty()) {
      throw InputError("the first rows of {} have no keys", first_path_);
    }
    return sample;
  }

 private:
  bool is_full() const { return rows_ >= kSampleRows || bytes_ >= kSampleBytes; }

  static std::optional<Record> first_row(const TextFile& file, JsonFirstRows& rows) {
    try {
      return rows.next();
    } catch (const InputError& error) {
      const std::optional<JsonWrapper> wrapper = find_json_wrapper(file);
      if (!wrapper) throw;
      throw InputError("{}; {}", error.what(), wrapper->advice);
    }
  }

  void add_row(simdjson::dom::object row) {
    const size_t unseen = unseen_.size();
    erase_held_paths(row, unseen_);
    if (is_full() && unseen_.size() == unseen) return;
    has_late_rows_ |= is_full();
    seen_.add_object(row, kMaxColumns + 1);
    has_object_ = true;
  }

  /// For a file's first row, which is not an object.
  void explain_first_row(const TextFile& file, int64_t line, std::string_view row) {
    const std::optional<JsonWrapper> wrapper = find_json_wrapper(file);
    if (wrapper && wrapper->spans_lines) {
      throw InputError("{} is a JSON object over many lines; {}", file.file().path,
                       wrapper->advice);
    }
    if (!first_fault_.empty()) return;
    first_fault_ = fmt::format("{} line {} is {}", file.file().path, line, parser_.fault());
    advice_ = wrapper ? wrapper->advice : describe_other_json(row);
  }

  const ReadContext& context_;
  SeenValues seen_;
  JsonRowParser parser_;
  std::set<std::string> unseen_;
  int64_t rows_ = 0;
  size_t bytes_ = 0;
  int64_t files_with_rows_ = 0;
  bool has_object_ = false;
  bool has_late_rows_ = false;
  std::string first_path_;
  std::string first_fault_;
  std::string advice_;
  bool has_found_path_ = false;
  std::optional<JsonFirstRows> lacks_path_;
};

}  // namespace

std::shared_ptr<arrow::DataType> JsonType::arrow_type() const {
  switch (kind) {
    case Kind::kString:
    case Kind::kObjectAsText:
      return arrow::utf8();
    case Kind::kInteger:
      return arrow::int64();
    case Kind::kUnsigned:
      return arrow::uint64();
    case Kind::kDouble:
      return arrow::float64();
    case Kind::kBoolean:
      return arrow::boolean();
    case Kind::kArray:
      return arrow::list(children.front().arrow_type());
    case Kind::kObject:
      break;
  }
  arrow::FieldVector fields;
  for (const JsonType& child : children) {
    fields.push_back(arrow::field(child.name, child.arrow_type()));
  }
  return arrow::struct_(fields);
}

size_t JsonType::count_fields() const {
  size_t count = 1;
  for (const JsonType& child : children) count += child.count_fields();
  return count;
}

bool is_json_text_key(std::string_view key) {
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"text", "full_text", "body", "content", "selftext", "sentence"});
  return std::ranges::count(kKeys, fold_name(key)) > 0;
}

bool is_column_beside_json(std::string_view name, std::string_view path) {
  const auto gives_column = [&](const std::string& folder) {
    const std::optional<FolderKey> key = parse_folder_key(folder);
    return key && fold_name(key->key) == fold_name(name);
  };
  return name == kExtraColumn || std::ranges::any_of(split(path, '/'), gives_column);
}

JsonSample sample_json_rows(const std::vector<const TextFile*>& files,
                            std::span<const ColumnRequest> requests) {
  if (files.empty()) return {};
  JsonSampler sampler(*files.front(), requests);
  for (const TextFile* file : files) {
    if (sampler.is_done()) break;
    sampler.add(*file);
  }
  return sampler.finish(files, requests);
}

}  // namespace stoker
