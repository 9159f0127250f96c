#include "stoker/text/vocabulary_files.h"

#include <algorithm>

#include <simdjson.h>

#include "stoker/base/stable_file.h"
#include "stoker/base/strings.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/unicode.h"

namespace stoker::text {
namespace {

namespace dom = simdjson::dom;
using Kind = WordModel::Kind;

/// Calls `interpret` with the text of `file`.
template <class Interpret>
void read_text(const std::filesystem::path& file, Interpret interpret) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const StableFile opened(file);
  std::string_view text = opened.load(opened.bytes());
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  naming_file(file, [&] {
    if (text.empty()) throw ModelError("the file is empty");
    interpret(text);
  });
}

template <class Interpret>
void read_json_object(const std::filesystem::path& file, Interpret interpret) {
  read_text(file, [&](std::string_view text) {
    dom::parser parser;
    interpret(dom::object(parser.parse(text.data(), text.size())));
  });
}

/// Without the white space at their ends.
std::vector<std::string_view> split_lines(std::string_view text) {
  if (!is_utf8(text)) throw ModelError("the file is not UTF-8");
  std::vector<std::string_view> lines;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    lines.push_back(trim_end(text.substr(begin, end - begin), kSpace));
  }
  return lines;
}

Vocabulary parse_pieces(dom::object pieces) {
  std::vector<Vocabulary::Entry> entries;
  for (const auto [piece, id] : pieces) entries.push_back({piece, checked_id(int64_t(id))});
  return Vocabulary(entries);
}

Vocabulary parse_scored_pieces(dom::array pieces, std::vector<double>& scores) {
  std::vector<Vocabulary::Entry> entries;
  entries.reserve(pieces.size());
  for (const dom::element entry : pieces) {
    entries.push_back({std::string_view(entry.at(0)), checked_id(entries.size())});
    scores.push_back(double(entry.at(1)));
  }
  return Vocabulary(entries);
}

/// `line` is the two pieces with a space between them, or a header.
void add_merge_line(std::string_view line, uint32_t rank, WordModel& model) {
  if (line.starts_with("#version")) return;
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) throw ModelError("the merge '{}' is not two pieces", line);
  add_merge(line.substr(0, space), line.substr(space + 1), rank, model);
}

void add_merges(dom::array merges, WordModel& model) {
  // simdjson's own count of a long array is capped.
  size_t count = 0;
  for (auto merge = merges.begin(); merge != merges.end(); ++merge) ++count;
  model.merges = MergeTable(count);
  uint32_t rank = 0;
  for (const dom::element merge : merges) {
    if (merge.is_string()) {
      add_merge_line(std::string_view(merge), rank++, model);
    } else {
      add_merge(std::string_view(merge.at(0)), std::string_view(merge.at(1)), rank++, model);
    }
  }
}

Kind model_kind(dom::object model) {
  const auto has_field = [&](const char* key) { return model[key].error() == simdjson::SUCCESS; };
  std::string_view type = "WordLevel";
  // Old files leave the type to be told from the fields.
  if (has_field("type")) {
    type = std::string_view(model["type"]);
  } else if (has_field("merges")) {
    type = "BPE";
  } else if (has_field("continuing_subword_prefix")) {
    type = "WordPiece";
  } else if (model["vocab"].is_array()) {
    type = "Unigram";
  }
  if (type == "WordPiece") return Kind::kWordPiece;
  if (type == "BPE") return Kind::kBytePairs;
  if (type == "Unigram") return Kind::kUnigram;
  throw ModelError("the tokenizer model {} is not supported", type);
}

/// The fields of `object` but those that `left_out` names, each followed by a comma.
std::string other_fields(dom::object object, std::initializer_list<std::string_view> left_out) {
  std::string fields;
  for (const dom::key_value_pair field : object) {
    if (std::ranges::find(left_out, field.key) != left_out.end()) continue;
    fields += simdjson::minify(field) + ',';
  }
  return fields;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& tokenizer_json) {
  TokenizerFile file;
  read_json_object(tokenizer_json, [&](dom::object root) {
    const dom::object model = root["model"];
    file.model.kind = model_kind(model);
    if (file.model.kind == Kind::kUnigram) {
      file.model.vocabulary = parse_scored_pieces(model["vocab"], file.model.scores);
    } else {
      file.model.vocabulary = parse_pieces(model["vocab"]);
    }
    if (file.model.kind == Kind::kBytePairs) add_merges(model["merges"], file.model);
    file.settings = "{" + other_fields(root, {"model"}) + R"("model":{)" +
                    other_fields(model, {"vocab", "merges"}) + R"("vocab":null}})";
  });
  return file;
}

WordModel read_word_piece_files(const std::filesystem::path& vocab_txt) {
  WordModel model;
  read_text(vocab_txt, [&](std::string_view text) {
    std::vector<Vocabulary::Entry> entries;
    for (const std::string_view line : split_lines(text)) {
      entries.push_back({line, checked_id(entries.size())});
    }
    // Blank lines that an editor left at the end match no text, and have no embedding.
    while (!entries.empty() && entries.back().piece.empty()) entries.pop_back();
    model.vocabulary = Vocabulary(entries);
  });
  return model;
}

bool is_cased_vocabulary(const std::filesystem::path& vocab_txt) {
  bool is_cased = false;
  read_text(vocab_txt, [&](std::string_view text) {
    const std::vector<std::string_view> lines = split_lines(text);
    const auto capitalized = std::ranges::count_if(lines, [](std::string_view line) {
      return line.size() > 1 && line[0] >= 'A' && line[0] <= 'Z' && line[1] >= 'a' &&
             line[1] <= 'z';
    });
    // An uncased vocabulary may have had a few such words put in its unused places.
    is_cased = capitalized > std::ssize(lines) / 1000;
  });
  return is_cased;
}

WordModel read_byte_pair_files(const std::filesystem::path& vocab_json,
                               const std::filesystem::path& merges_txt) {
  WordModel model;
  model.kind = Kind::kBytePairs;
  read_json_object(vocab_json,
                   [&](dom::object pieces) { model.vocabulary = parse_pieces(pieces); });
  read_text(merges_txt, [&](std::string_view text) {
    const std::vector<std::string_view> lines = split_lines(text);
    model.merges = MergeTable(lines.size());
    for (uint32_t rank = 0; rank < lines.size(); ++rank) {
      if (!lines[rank].empty()) add_merge_line(lines[rank], rank, model);
    }
  });
  return model;
}

}  // namespace stoker::text
