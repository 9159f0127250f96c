#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace stoker::text {

/// A token within a word or a text: it runs from the end of the one before to the byte `end`.
struct Piece {
  int32_t id = 0;
  size_t end = 0;
};

/// Pieces of text and their ids, as a double-array trie of bytes: a step is one read, and pieces
/// that start alike lie close together.
class Vocabulary {
 public:
  struct Entry {
    std::string_view piece;
    int32_t id;
  };

  /// A prefix of some piece: the index of the slot that would follow it for the byte 0.
  using Node = uint32_t;
  static constexpr Node kRoot = 256;

  /// Of a piece that is listed twice, the later id counts. Throws ModelError past 8 million
  /// different prefixes.
  explicit Vocabulary(std::span<const Entry> entries = {});

  bool operator==(const Vocabulary&) const = default;

  /// The number of different pieces.
  int32_t size() const { return size_; }

  /// One more than the largest id.
  int32_t id_limit() const { return id_limit_; }

  /// The node for `rest` after the prefix `from`. Nothing follows it if no piece starts so.
  Node walk(std::string_view rest, Node from = kRoot) const;

  /// The id of the piece that is `rest` after the prefix `from`.
  std::optional<int32_t> find(std::string_view rest, Node from = kRoot) const;

  /// Calls `visit` with each piece, shortest first, that is the prefix `from` and then some of the
  /// text at `at`.
  template <class Visit>
  void for_each_match(std::string_view text, size_t at, Node from, Visit visit) const {
    while (at < text.size()) {
      const Slot* slot = step(from, text[at++]);
      if (!slot) break;
      if (slot->id != kNoId) visit(Piece{slot->id, at});
      from = slot->node;
    }
  }

  std::optional<Piece> longest_match(std::string_view text, size_t at, Node from = kRoot) const {
    Piece longest{.id = kNoId};
    for_each_match(text, at, from, [&](Piece piece) { longest = piece; });
    return longest.id == kNoId ? std::nullopt : std::optional(longest);
  }

 private:
  static constexpr int32_t kNoId = -1;
  static constexpr int kNodeBits = 23;
  /// The node that nothing follows: the first 256 slots stay empty.
  static constexpr Node kDeadEnd = 0;

  /// No two nodes are equal, so a slot's byte is enough to tell whose child it is.
  struct Slot {
    uint32_t byte : 9 = 256;
    Node node : kNodeBits = kDeadEnd;
    int32_t id = kNoId;

    bool operator==(const Slot&) const = default;
  };

  const Slot* step(Node from, uint8_t byte) const {
    const Slot* slot = &slots_[from + byte];
    return slot->byte == byte ? slot : nullptr;
  }

  std::vector<Slot> slots_;
  int32_t size_ = 0;
  int32_t id_limit_ = 0;
};

/// `number` as a token id. Throws ModelError if it cannot be one.
int32_t checked_id(int64_t number);

}  // namespace stoker::text
