#include <algorithm>
#include <array>
#include <functional>

#include <utf8proc.h>

#include "stoker/text/word_models.h"

namespace stoker::text {
namespace {

/// The token for each single byte. Vocabularies spell a byte that is a visible Latin-1 character as
/// that character, and the others, in order, as U+0100 and up.
std::array<std::optional<int32_t>, 256> find_byte_ids(const WordModel& model) {
  std::array<std::optional<int32_t>, 256> ids;
  int32_t next_substitute = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    std::array<char, 4> spelling{};
    const size_t size = utf8proc_encode_char(visible ? byte : next_substitute++,
                                             reinterpret_cast<utf8proc_uint8_t*>(spelling.data()));
    const auto id = model.vocabulary.find({spelling.data(), size});
    ids[byte] = id ? id : model.unknown_id;
  }
  return ids;
}

/// Starts from single bytes and makes the best merge, leftmost first, until none is left.
class BytePairSegmenter final : public WordSegmenter {
 public:
  explicit BytePairSegmenter(const WordModel& model)
      : merges_(model.merges), byte_ids_(find_byte_ids(model)) {}

  void segment(std::string_view word, std::vector<Piece>& pieces) override {
    symbols_.clear();
    for (uint32_t at = 0; at < word.size(); ++at) {
      const int32_t index = symbols_.size();
      if (const auto id = byte_ids_[static_cast<uint8_t>(word[at])]) {
        symbols_.push_back({.id = *id, .previous = index - 1, .next = index + 1, .end = at + 1});
      }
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

  const MergeTable& merges_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> proposals_;
};

}  // namespace

std::unique_ptr<WordSegmenter> make_byte_pair_segmenter(const WordModel& model) {
  return std::make_unique<BytePairSegmenter>(model);
}

}  // namespace stoker::text
