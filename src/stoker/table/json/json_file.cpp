#include <algorithm>
#include <mutex>

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "stoker/table/formats.h"
#include "stoker/table/json/json_builder.h"
#include "stoker/table/json/json_first_rows.h"
#include "stoker/table/json/json_parser.h"
#include "stoker/table/json/json_schema.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

/// So much of an input is checked for kept values that do not fit. It decides a job's output
/// schema.
constexpr double kKeptCheckBytes = 16 << 20;

/// What the JSON files of one input share. It is complete before any is read for the job.
struct JsonRowType {
  JsonType row;
  std::shared_ptr<arrow::Schema> schema;  ///< The row's members, then `_extra`.
  std::set<std::string> text_keys;        ///< The folded last name of each request's first column.
  bool keeps_without_extra = false;
};

class JsonFile final : public TextFile {
 public:
  JsonFile(const ReadContext& context, const InputFile& file,
           std::shared_ptr<const JsonRowType> type)
      : TextFile(context, file), type_(std::move(type)) {}

  std::shared_ptr<arrow::Schema> read_schema() const override { return type_->schema; }

  std::unique_ptr<RecordScanner> begin(RecordCursor& cursor) const override {
    if (const std::optional<std::string>& rows_at = context().options.rows_at) {
      return std::make_unique<JsonPageScanner>(rows_at, type_->text_keys);
    }
    const std::string_view start = cursor.peek(kStartBytes);
    if (is_js_assignment(start)) {
      context().changed_rules->note("a JavaScript assignment before JSON is not a row");
    }
    return make_json_scanner(start);
  }

  /// See JsonBuilderOptions.
  void set_missing(std::vector<std::set<std::string>> paths) { missing_ = std::move(paths); }

 private:
  std::unique_ptr<RowBuilder> make_builder(const RecordScanner&,
                                           const Selection& selection) const override {
    return make_json_builder(
        type_->row, selection,
        {.keeps_without_extra = type_->keeps_without_extra, .missing = missing_});
  }

  std::shared_ptr<const JsonRowType> type_;
  std::vector<std::set<std::string>> missing_;
};

/// The keys that lead from a row to a place in it, as the sample spells them.
using JsonKeys = std::vector<std::string>;

/// The place at `keys`, or null.
JsonType* find_place(JsonType& row, const JsonKeys& keys) {
  JsonType* place = &row;
  for (const std::string& key : keys) {
    const auto member = place->child_by_name.find(key);
    if (member == place->child_by_name.end()) return nullptr;
    place = &place->children[member->second];
  }
  return place;
}

/// Notes under `key` the dotted names of the fields that `all` has and `own`, which may be null,
/// lacks.
void note_missing_fields(const JsonType& all, const JsonType* own, const std::string& prefix,
                         const std::string& key, arrow::KeyValueMetadata& notes) {
  if (all.kind != JsonType::Kind::kObject) return;
  for (const JsonType& member : all.children) {
    const bool is_held = own != nullptr && own->child_by_name.contains(member.name);
    if (!is_held) notes.Append(key, prefix + member.name);
    note_missing_fields(member,
                        is_held ? &own->children[own->child_by_name.at(member.name)] : nullptr,
                        prefix + member.name + ".", key, notes);
  }
}

/// For each request, its columns in `sample`. A late row that is sampled for one request's sake
/// must not change what another reads, so each then chooses from a sample of its own, whose scalar
/// types stand. `notes` gets the fields that it is to ignore.
std::vector<std::vector<JsonKeys>> choose_requested_keys(const std::vector<const TextFile*>& files,
                                                         JsonSample& sample,
                                                         arrow::KeyValueMetadata& notes) {
  const ReadOptions& options = files.front()->context().options;
  std::vector<std::vector<JsonKeys>> requested;
  for (const ColumnRequest& request : options.requests) {
    std::optional<JsonSample> alone;
    if (sample.has_late_rows && options.requests.size() > 1) {
      alone = sample_json_rows(files, {&request, 1});
      note_missing_fields(sample.row, &alone->row, "", ignored_by_key(requested.size()), notes);
    }
    JsonSample& own = alone ? *alone : sample;
    std::vector<JsonKeys>& inputs = requested.emplace_back();
    for (const auto& [name, path] : choose_json_inputs(own, request, options.rows_at)) {
      JsonKeys keys = path.fields;
      keys.insert(keys.begin(), own.row.children[path.column].name);
      JsonType* place = find_place(sample.row, keys);
      if (!place) continue;
      if (alone && place->children.empty()) *place = *find_place(own.row, keys);
      inputs.push_back(std::move(keys));
    }
  }
  return requested;
}

/// Reads the beginning of each file, which the sample may not have reached, to learn whether it has
/// the requested columns and whether the kept ones hold its values.
class JsonFileChecker {
 public:
  JsonFileChecker(const ReadContext& context, JsonRowType& type,
                  std::vector<std::vector<JsonKeys>> inputs)
      : context_(context), type_(type), inputs_(std::move(inputs)) {
    const ReadOptions& options = context.options;
    arrow::FieldVector columns = type.row.arrow_type()->fields();
    std::set<std::string> kept;
    for (const std::string& name : options.keep.value_or(std::vector<std::string>())) {
      kept.insert(fold_name(name));
    }
    type.keeps_without_extra = options.keep && !kept.contains(std::string(kExtraColumn));
    for (int field = 0; field < std::ssize(columns); ++field) {
      if (!options.keep || kept.contains(fold_name(columns[field]->name()))) {
        carried_.fields.push_back(field);
      }
    }

    // The sample has shown that the one file of a pipe has the requested columns.
    if (context.pipe) return;
    for (size_t request = 0; request < inputs_.size(); ++request) {
      std::set<std::string>& paths = needed_paths_.emplace_back();
      if (!needs_each_input(options.requests[request])) continue;
      for (const JsonKeys& keys : inputs_[request]) {
        std::string path = fold_name(keys.front());
        for (size_t key = 1; key < keys.size(); ++key) path += "." + fold_name(keys[key]);
        paths.insert(std::move(path));
      }
    }
  }

  /// `share` is the file's part of the input. Safe to call from several threads.
  void check_file(JsonFile& file, double share) {
    const bool checks_kept = type_.keeps_without_extra && !carried_.fields.empty();
    const size_t bytes_to_build = checks_kept ? static_cast<size_t>(share * kKeptCheckBytes) : 0;
    if (context_.pipe && !checks_kept) return;

    JsonFindings findings;
    const auto builder = make_json_builder(type_.row, carried_, {.findings = &findings});
    JsonRowParser parser;
    std::set<std::string> missing;
    for (const auto& paths : needed_paths_) missing.insert(paths.begin(), paths.end());
    bool has_object = false;
    size_t bytes = 0;
    JsonFirstRows rows(file);
    for (size_t count = 1;
         bytes <= bytes_to_build || (!missing.empty() && bytes < kJsonSearchBytes); ++count) {
      const std::optional<Record> record = rows.next();
      if (!record) break;
      if (bytes <= bytes_to_build) builder->append(*record);
      if (count % 256 == 0) builder->finish();
      bytes += record->content.size();
      if (missing.empty()) continue;
      if (const auto object = parser.parse(record->content)) {
        has_object = true;
        erase_held_paths(*object, missing);
      }
    }

    ChangedRules& rules = *context_.changed_rules;
    if (findings.has_other_spelling) rules.note(std::string(kJsonSpellingRule));
    if (findings.has_pieces) rules.note(std::string(kJsonPiecesRule));
    if (has_object && !missing.empty()) {
      rules.note(std::string(kMissingColumnRule));
      std::vector<std::set<std::string>> by_request = needed_paths_;
      for (auto& paths : by_request) {
        std::erase_if(paths, [&](const std::string& path) { return !missing.contains(path); });
      }
      file.set_missing(std::move(by_request));
    }
    const std::lock_guard lock(mutex_);
    if (checks_kept) mismatched_fields_.merge(findings.mismatched_fields);
    if (rows.pages() && !rows.pages()->has_found_path()) without_path_.insert(file.file().path);
  }

  /// Gives every kept value that did not fit a place, and settles the schema.
  void finish(std::shared_ptr<arrow::KeyValueMetadata> notes) {
    if (!without_path_.empty()) {
      context_.notify(
          fmt::format("no --rows-at \"{}\", and so no rows, in {} of the files, such as {}",
                      *context_.options.rows_at, without_path_.size(), *without_path_.begin()));
    }
    std::vector<bool> is_input(type_.row.children.size());
    for (size_t request = 0; request < inputs_.size(); ++request) {
      for (const JsonKeys& keys : inputs_[request]) {
        is_input[type_.row.child_by_name.at(keys.front())] = true;
        if (!context_.options.requests[request].columns) note_other_keys(keys);
      }
    }

    arrow::FieldVector fields = type_.row.arrow_type()->fields();
    fields.push_back(arrow::field(std::string(kExtraColumn), arrow::utf8()));
    const auto mark = [](std::string_view key) {
      return arrow::key_value_metadata({std::string(key)}, {""});
    };
    for (const int field : mismatched_fields_) {
      JsonType& column = type_.row.children[field];
      if (is_input[field] && column.children.empty()) continue;  // Its row is an error.
      context_.changed_rules->note("a kept JSON value of another kind is carried");
      if (is_string_type(*fields[field]->type())) continue;
      if (!column.children.empty() || find_field(context_.options.known_columns, column.name)) {
        fields.back() = fields.back()->WithMetadata(mark(kAlwaysKept));
      } else {
        column.kind = JsonType::Kind::kString;
        fields[field] = arrow::field(column.name, arrow::utf8(), mark(kNeverGuessed));
      }
    }
    type_.schema = arrow::schema(std::move(fields), std::move(notes));
  }

 private:
  /// Notes the rules by which a row that lacks one of `names` does not get a null result.
  void note_other_keys(const JsonKeys& names) const {
    const JsonType* object = &type_.row;
    for (const std::string& name : names) {
      if (object->children_by_folded_name.count(fold_name(name)) > 1) {
        context_.changed_rules->note(std::string(kJsonSpellingRule));
      }
      const auto is_text = [](const JsonType& member) { return is_json_text_key(member.name); };
      if (!object->has_several_texts && is_json_text_key(name) &&
          std::ranges::count_if(object->children, is_text) > 1) {
        context_.changed_rules->note("a JSON row with its text under another key is an error row");
      }
      object = &object->children[object->child_by_name.at(name)];
    }
  }

  const ReadContext& context_;
  JsonRowType& type_;
  std::vector<std::vector<JsonKeys>> inputs_;        ///< By request.
  std::vector<std::set<std::string>> needed_paths_;  ///< By request: folded, with dots.
  Selection carried_;

  std::mutex mutex_;
  std::set<int> mismatched_fields_;
  std::set<std::string> without_path_;
};

}  // namespace

TableFiles make_json_files(const ReadContext& context, const std::vector<const InputFile*>& files) {
  const auto type = std::make_shared<JsonRowType>();
  TableFiles made;
  std::vector<JsonFile*> json_files;
  double all_bytes = 0;
  for (const InputFile* file : files) {
    auto json = std::make_unique<JsonFile>(context, *file, type);
    json_files.push_back(json.get());
    made.push_back(std::move(json));
    all_bytes += static_cast<double>(file->size);
  }

  const std::vector<const TextFile*> text_files(json_files.begin(), json_files.end());
  JsonSample sample = sample_json_rows(text_files, context.options.requests);
  if (sample.row.children.empty()) return made;
  const auto notes = std::make_shared<arrow::KeyValueMetadata>();
  std::vector<std::vector<JsonKeys>> inputs = choose_requested_keys(text_files, sample, *notes);
  type->row = std::move(sample.row);
  for (const std::vector<JsonKeys>& keys : inputs) {
    if (!keys.empty()) type->text_keys.insert(fold_name(keys.front().back()));
  }

  JsonFileChecker checker(context, *type, std::move(inputs));
  for_each_file(files.size(), are_remote(made), [&](size_t index) {
    const auto bytes = static_cast<double>(files[index]->size);
    checker.check_file(*json_files[index], context.pipe ? 1 : bytes / all_bytes);
  });
  checker.finish(notes);
  return made;
}

}  // namespace stoker
