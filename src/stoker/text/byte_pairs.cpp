#include <algorithm>
#include <array>
#include <functional>

#include <fmt/core.h>
#include <utf8proc.h>

#include "stoker/base/error.h"
#include "stoker/text/unicode.h"
#include "stoker/text/word_models.h"

namespace stoker::text {
namespace {

/// Byte-level vocabularies spell a byte that is a visible Latin-1 character as that character, and
/// the others, in order, as U+0100 and up.
std::array<std::string, 256> spell_bytes() {
  std::array<std::string, 256> spellings;
  int32_t next_substitute = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    std::array<char, 4> spelling{};
    const size_t size = utf8proc_encode_char(visible ? byte : next_substitute++,
                                             reinterpret_cast<utf8proc_uint8_t*>(spelling.data()));
    spellings[byte].assign(spelling.data(), size);
  }
  return spellings;
}

/// The tokens such as <0x0A>, if the model falls back on them.
std::array<std::optional<int32_t>, 256> find_fallback_ids(const WordModel& model) {
  std::array<std::optional<int32_t>, 256> ids;
  for (int byte = 0; byte < 256 && model.byte_pairs.byte_fallback; ++byte) {
    ids[byte] = model.vocabulary.find(fmt::format("<0x{:02X}>", byte));
  }
  return ids;
}

/// Starts from single bytes or characters and makes the best merge, leftmost first, until none is
/// left.
class BytePairSegmenter final : public WordSegmenter {
 public:
  explicit BytePairSegmenter(const WordModel& model)
      : model_(model), merges_(model.merges), options_(model.byte_pairs) {
    for (int byte = 0; byte < 256; ++byte) {
      const auto id = model.vocabulary.find(spellings_[byte]);
      byte_ids_[byte] = id ? id : model.unknown_id;
    }
  }

  void segment(std::string_view word, std::vector<Piece>& pieces) override {
    if (const auto id = options_.ignores_merges ? find_whole(word) : std::nullopt) {
      return pieces.push_back({*id, word.size()});
    }
    symbols_.clear();
    if (has_plain_bytes_) {
      for (uint32_t at = 0; at < word.size(); ++at) {
        if (const auto id = byte_ids_[static_cast<uint8_t>(word[at])]) add_symbol(*id, at + 1);
      }
    } else {
      add_characters(word);
    }
    if (symbols_.empty()) return;
    symbols_.back().next = kNone;

    for (int32_t left = 0; left != kNone; left = symbols_[left].next) look_up_merge(left);
    if (symbols_.size() <= kShortWord) {
      merge_by_search();
    } else {
      merge_by_heap();
    }

    for (int32_t at = 0; at != kNone; at = symbols_[at].next) {
      pieces.push_back({symbols_[at].id, symbols_[at].end});
    }
    if (has_own_symbols_) look_up_symbols(word, pieces);
  }

 private:
  static constexpr int32_t kNone = -1;
  static constexpr size_t kShortWord = 24;

  /// A token so far, in a linked list.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    uint32_t end;
    Merge merge = {};  ///< With the next.
  };

  std::string_view spelling(uint8_t byte) const { return spellings_[byte]; }

  std::optional<int32_t> find_whole(std::string_view word) const {
    const Vocabulary& vocabulary = model_.vocabulary;
    if (!options_.byte_level) return vocabulary.find(word);
    Vocabulary::Node node = Vocabulary::kRoot;
    for (const char byte : word.substr(0, word.size() - 1)) {
      node = vocabulary.walk(spelling(byte), node);
    }
    return vocabulary.find(spelling(word.back()), node);
  }

  void add_symbol(int32_t id, size_t end) {
    const int32_t index = symbols_.size();
    symbols_.push_back(
        {.id = id, .previous = index - 1, .next = index + 1, .end = static_cast<uint32_t>(end)});
  }

  /// As in the reference, an unknown token waits for the next character that the vocabulary has,
  /// and so comes after any fallback bytes before that.
  void add_characters(std::string_view word) {
    std::optional<Piece> unknown;
    const auto add_unknown = [&] {
      if (unknown) add_symbol(unknown->id, unknown->end);
      unknown.reset();
    };
    const auto has_fallback = [&](uint8_t byte) { return fallback_ids_[byte].has_value(); };
    for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
      ++end;
      while (!options_.byte_level && end < word.size() && is_continuation(word[end])) ++end;
      std::string_view text =
          options_.byte_level ? spelling(word[begin]) : word.substr(begin, end - begin);
      if (end == word.size()) text = last_.assign(text).append(options_.end_of_word_suffix);
      if (has_own_symbols_) {
        add_symbol(model_.symbols.find(text).value_or(model_.symbols.id_limit()), end);
      } else if (const auto id = model_.vocabulary.find(text)) {
        add_unknown();
        add_symbol(*id, end);
      } else if (std::ranges::all_of(text, has_fallback)) {
        for (const uint8_t byte : text) {
          add_symbol(fallback_ids_[byte].value_or(0), std::min(++begin, end));
        }
      } else if (model_.unknown_id) {
        if (!options_.fuses_unknown) add_unknown();
        unknown = {*model_.unknown_id, end};
      }
    }
    add_unknown();
  }

  void look_up_symbols(std::string_view word, std::vector<Piece>& pieces) const {
    const Vocabulary& vocabulary = model_.vocabulary;
    size_t begin = 0;
    for (auto& [id, end] : pieces) {
      const std::string_view text = word.substr(begin, end - begin);
      const auto found = end == word.size()
                             ? vocabulary.find(text)
                             : vocabulary.find(options_.continuation_suffix, vocabulary.walk(text));
      id = found.value_or(model_.unknown_id.value_or(0));
      begin = end;
    }
  }

  /// Orders merges: a rank above the index of the left symbol.
  uint64_t priority(uint32_t left) const {
    return uint64_t{symbols_[left].merge.rank} << 32 | left;
  }

  /// Quadratic, but with no branch to mispredict.
  void merge_by_search() {
    while (true) {
      uint64_t best = priority(0);
      for (size_t left = 1; left < symbols_.size(); ++left) best = std::min(best, priority(left));
      if (best >> 32 == Merge::kNever) return;
      merge(static_cast<int32_t>(best));
    }
  }

  void merge_by_heap() {
    const auto propose = [&](int32_t left) {
      if (left == kNone || symbols_[left].merge.rank == Merge::kNever) return;
      proposals_.push_back(priority(left));
      std::push_heap(proposals_.begin(), proposals_.end(), std::greater());
    };
    for (int32_t left = 0; left != kNone; left = symbols_[left].next) propose(left);
    while (!proposals_.empty()) {
      std::pop_heap(proposals_.begin(), proposals_.end(), std::greater());
      const uint64_t best = proposals_.back();
      proposals_.pop_back();
      const auto left = static_cast<int32_t>(best);
      if (priority(left) != best) continue;  // One of the pair has been merged since.
      merge(left);
      propose(symbols_[left].previous);
      propose(left);
    }
  }

  void look_up_merge(int32_t left) {
    Symbol& symbol = symbols_[left];
    symbol.merge =
        symbol.next == kNone ? Merge() : merges_.find(symbol.id, symbols_[symbol.next].id);
  }

  void merge(int32_t left) {
    Symbol& symbol = symbols_[left];
    Symbol& absorbed = symbols_[symbol.next];
    absorbed.merge = {};
    symbol.id = symbol.merge.id;
    symbol.end = absorbed.end;
    symbol.next = absorbed.next;
    if (symbol.next != kNone) symbols_[symbol.next].previous = left;
    if (symbol.previous != kNone) look_up_merge(symbol.previous);
    look_up_merge(left);
  }

  const WordModel& model_;
  const MergeTable& merges_;
  const WordModel::BytePairOptions& options_;
  /// Whether `byte_ids_` alone gives the first symbols.
  bool has_plain_bytes_ = options_.byte_level && !options_.byte_fallback &&
                          !options_.fuses_unknown && options_.end_of_word_suffix.empty();
  bool has_own_symbols_ = !options_.continuation_suffix.empty();
  std::array<std::string, 256> spellings_ = spell_bytes();
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::array<std::optional<int32_t>, 256> fallback_ids_ = find_fallback_ids(model_);
  std::string last_;  ///< The last character of a word, with the suffix.
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> proposals_;
};

}  // namespace

std::unique_ptr<WordSegmenter> make_byte_pair_segmenter(const WordModel& model) {
  return std::make_unique<BytePairSegmenter>(model);
}

void add_merge(std::string_view left, std::string_view right, uint32_t rank, WordModel& model) {
  const Vocabulary& vocabulary = model.vocabulary;
  const auto left_id = vocabulary.find(left);
  const auto right_id = vocabulary.find(right);
  const auto id = vocabulary.find(right, vocabulary.walk(left));
  if (!left_id || !right_id || !id) {
    throw ModelError("the merge of '{}' and '{}' is not in the vocabulary", left, right);
  }
  model.merges.add(*left_id, *right_id, {rank, *id});
  if (right.starts_with(kMetaspace)) model.merged_before_metaspace.emplace_back(left);
}

// A metaspace that is a token starts a symbol, so only a merge can join it to the text before, and
// that merge's first piece ends as that text does. The exception is a piece that ends in a token
// which stands for other text than its own.
std::bitset<256> bytes_that_end_words(const WordModel& model) {
  const WordModel::BytePairOptions& options = model.byte_pairs;
  const Vocabulary& vocabulary = model.vocabulary;
  if (options.ignores_merges || !options.end_of_word_suffix.empty() ||
      !vocabulary.find(kMetaspace)) {
    return {};
  }
  // The symbols on both sides of a dropped character become neighbours.
  if (!model.unknown_id &&
      std::ranges::count(find_fallback_ids(model), std::optional<int32_t>()) > 0)
    return {};
  std::bitset<256> ends = std::bitset<256>().set();
  for (const std::string_view piece : model.merged_before_metaspace) {
    for (size_t at = 0; at < piece.size(); ++at) {
      const std::string_view tail = piece.substr(at);
      const bool is_unknown = model.unknown_id && vocabulary.find(tail) == model.unknown_id;
      if (is_unknown || (tail.size() == 6 && tail.starts_with("<0x"))) return {};
    }
    ends.reset(static_cast<uint8_t>(piece.back()));
  }
  return ends;
}

}  // namespace stoker::text
