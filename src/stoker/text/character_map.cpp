#include "stoker/text/character_map.h"

#include <cstring>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/text/unicode.h"
#include "stoker/text/utf8.h"

namespace stoker::text {
namespace {

/// Longer graphemes are mapped one character at a time.
constexpr size_t kLongestMappedGrapheme = 5;

// A unit of the trie is a value, if its top bit is set, or else a node. The child of the node at
// `i` for a byte `b` lies at `i ^ offset ^ b`, and its value at `i ^ offset`.
constexpr uint32_t kValueBit = 1U << 31;
uint32_t label(uint32_t unit) { return unit & (kValueBit | 0xFF); }
bool has_value(uint32_t unit) { return (unit & 0x100) != 0; }
uint32_t offset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) ? 8 : 0); }
uint32_t value(uint32_t unit) { return unit & ~kValueBit; }

[[noreturn]] void damaged(std::string_view reason) {
  throw ModelError("the precompiled character map is damaged: {}", reason);
}

/// Writes `replacement` for `count` characters. `grew` says whether the last character written
/// replaced none, and is kept up to date. Origins go as in the reference, which books removed
/// characters on the last one written, and so loses count of those that start a text.
void write(TextRewriter& rewriter, std::string_view replacement, size_t count, bool& grew) {
  for (size_t at = 0; at < replacement.size();) {
    grew = count == 0;
    rewriter.put(next_character(replacement, at), grew ? 0 : 1);
    if (!grew) --count;
  }
  if (count == 0 || rewriter.wrote_nothing()) return;
  if (grew) rewriter.rebind_last();
  rewriter.skip(grew ? count - 1 : count);
  grew = false;
}

}  // namespace

CharacterMap::CharacterMap(std::string_view bytes) {
  uint32_t trie_size = 0;
  if (bytes.size() < sizeof trie_size) damaged("it is cut short");
  std::memcpy(&trie_size, bytes.data(), sizeof trie_size);
  bytes.remove_prefix(sizeof trie_size);
  if (trie_size > bytes.size()) damaged("it is cut short");
  if (trie_size == 0 || trie_size % sizeof(uint32_t) != 0) damaged("its trie has a wrong size");
  units_.resize(trie_size / sizeof(uint32_t));
  std::memcpy(units_.data(), bytes.data(), trie_size);
  replacements_ = bytes.substr(trie_size);
  if (!is_utf8(replacements_)) damaged("its replacements are not UTF-8");
  check_links();

  ascii_.fill(kNotMapped);
  for (int c = 0; c < 0x80; ++c) {
    const std::string key(1, static_cast<char>(c));
    const std::string_view mapped = find(key).value_or(key);
    if (mapped.size() == 1 && c != '\r') ascii_[c] = mapped[0];  // CR LF is one grapheme.
  }
}

void CharacterMap::check_links() const {
  for (size_t i = 0; i < units_.size(); ++i) {
    if (i > 0 && (units_[i] & kValueBit)) continue;
    const size_t children = i ^ offset(units_[i]);
    if ((children | 0xFF) >= units_.size()) damaged("a link leads out of its trie");
    if (!has_value(units_[i])) continue;
    const size_t start = value(units_[children]);
    if (start > replacements_.size() || is_continuation(replacements_[start])) {
      damaged("a rule has no replacement");
    }
  }
}

std::optional<std::string_view> CharacterMap::find(std::string_view key) const {
  size_t children = offset(units_[0]);
  for (const uint8_t byte : key) {
    const size_t node = children ^ byte;
    if (byte == 0 || node == 0 || label(units_[node]) != byte) break;
    children = node ^ offset(units_[node]);
    if (has_value(units_[node])) return replacements_.c_str() + value(units_[children]);
  }
  return std::nullopt;
}

void CharacterMap::apply(TextRewriter& rewriter) const {
  const std::string_view text = rewriter.text();
  bool grew = false;
  for (size_t at = 0, ascii_end = 0; at < text.size();) {
    if (ascii_end <= at) ascii_end = skip_ascii(text, at);
    // The last of a run of ASCII characters may start a longer grapheme.
    if (at + 1 < ascii_end) {
      const size_t mapped = rewriter.map_ascii(text.substr(at, ascii_end - 1 - at), ascii_);
      at += mapped;
      grew = grew && mapped == 0;
    }

    const std::string_view grapheme = text.substr(at, grapheme_end(text, at) - at);
    at += grapheme.size();
    if (grapheme.size() <= kLongestMappedGrapheme) {
      if (at == text.size() && rewriter.partial()) break;
      if (const auto replacement = find(grapheme)) {
        write(rewriter, *replacement, count_characters(grapheme), grew);
        continue;
      }
    }
    for (size_t begin = 0, end = 0; begin < grapheme.size(); begin = end) {
      next_character(grapheme, end);
      const std::string_view character = grapheme.substr(begin, end - begin);
      write(rewriter, find(character).value_or(character), 1, grew);
    }
  }
  rewriter.commit();
}

}  // namespace stoker::text
