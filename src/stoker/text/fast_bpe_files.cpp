#include "stoker/text/fast_bpe_files.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "stoker/base/stable_file.h"
#include "stoker/base/strings.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/unicode.h"

namespace stoker::text {
namespace {

using Fields = std::vector<std::string_view>;

/// The fields of each line, as Python reads lines and splits them at its white space.
std::vector<Fields> split_fields(std::string_view text) {
  if (text.empty()) throw ModelError("the file is empty");
  if (!is_utf8(text)) throw ModelError("the file is not UTF-8");
  std::vector<Fields> lines(1);
  size_t begin = 0;
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    const char32_t c = next_character(text, next);
    if (!has(c, kSpace) && (c < 0x1C || c > 0x1F)) continue;
    if (begin < at) lines.back().push_back(text.substr(begin, at - begin));
    begin = next;
    if (c == '\n' || (c == '\r' && !text.substr(next).starts_with('\n'))) lines.emplace_back();
  }
  if (begin < text.size()) lines.back().push_back(text.substr(begin));
  return lines;
}

Vocabulary parse_counted_pieces(std::span<const std::string> first_pieces, std::string_view text) {
  std::vector<Fields> lines = split_fields(text);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  // As in the reference, a repeated piece moves to the next id, and the next piece shares that.
  std::vector<Vocabulary::Entry> entries;
  std::unordered_set<std::string_view> seen;
  for (const std::string& piece : first_pieces) {
    entries.push_back({piece, checked_id(entries.size())});
    seen.insert(piece);
  }
  for (const Fields& fields : lines) {
    std::string_view head;  // All that comes before the count.
    if (!fields.empty()) head = {fields.front().begin(), fields.back().begin()};
    const size_t space = head.rfind(' ');
    if (space == std::string_view::npos) {
      throw ModelError("line {} is not a piece and its count", &fields - lines.data() + 1);
    }
    entries.push_back({head.substr(0, space), checked_id(seen.size())});
    seen.insert(entries.back().piece);
  }
  return Vocabulary(entries);
}

void parse_codes(std::string_view text, WordModel& model) {
  std::vector<Fields> lines = split_fields(text);
  lines.pop_back();  // The reference takes only lines that end.
  // transformers 5 saves the file without its counts.
  const bool has_counts = std::ranges::count(lines, size_t{3}, &Fields::size) > 0;
  std::unordered_map<std::string, int32_t> ids;
  std::vector<Vocabulary::Entry> entries;
  const auto symbol_id = [&](std::string symbol) {
    const auto [found, is_new] = ids.emplace(std::move(symbol), checked_id(ids.size()));
    if (is_new) entries.push_back({found->first, found->second});
    return found->second;
  };
  model.merges = MergeTable(lines.size());
  uint32_t rank = 0;
  for (const Fields& fields : lines) {
    if (fields.size() != (has_counts ? 3 : 2)) continue;
    const std::string left(fields[0]);
    const std::string right(fields[1]);
    const std::array merge = {symbol_id(left), symbol_id(right), symbol_id(left + right)};
    model.merges.add(merge[0], merge[1], {rank++, merge[2]});
  }
  if (rank == 0) throw ModelError("the file has no merges");
  model.symbols = Vocabulary(entries);
}

}  // namespace

WordModel read_fast_bpe_files(std::span<const std::string> first_pieces,
                              const std::filesystem::path& vocab_txt,
                              const std::filesystem::path& bpe_codes) {
  WordModel model;
  model.kind = WordModel::Kind::kBytePairs;
  const StableFile vocabulary(vocab_txt);
  const StableFile codes(bpe_codes);
  const std::string_view pieces = vocabulary.load(vocabulary.bytes());
  const std::string_view merges = codes.load(codes.bytes());
  naming_file(vocab_txt, [&] { model.vocabulary = parse_counted_pieces(first_pieces, pieces); });
  naming_file(bpe_codes, [&] { parse_codes(merges, model); });
  return model;
}

}  // namespace stoker::text
