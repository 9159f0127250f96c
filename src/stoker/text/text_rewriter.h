#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace stoker::text {

/// For each byte, the ASCII character that replaces it, or kNotMapped.
using AsciiMap = std::array<uint8_t, 256>;
inline constexpr uint8_t kNotMapped = 0xFF;

/// A text on its way through the normalizers. A step reads `text()`, writes the next version from
/// left to right, and commits it. If asked to, the rewriter follows each character's origin: the
/// index of the code point in the user's text that it came from.
class TextRewriter {
 public:
  /// This many bytes past the end of `text()` may be read.
  static constexpr size_t kPadding = 32;

  /// Origins are followed, counting from `first_origin`, if that is given.
  void load(std::string_view text, bool partial, std::optional<int32_t> first_origin = {});

  std::string_view text() const { return {current_.bytes.data(), current_.size}; }
  std::span<const int32_t> origins() const { return current_.origins; }

  /// Whether more text follows that has not been loaded. Each step must then leave out the end of
  /// its result that the rest could change, so that `text()` is a prefix of the whole result.
  bool partial() const { return partial_; }

  /// Writes `c` in place of the next `replaced` characters. It takes the origin of the first of
  /// them or, if there are none, of the character before.
  void put(char32_t c, int replaced = 1);

  /// Passes over the next `count` characters.
  void skip(size_t count) { read_ += count; }

  /// Lets the last character written, which replaced none, replace the next one after all.
  void rebind_last();

  /// Keeps `part`, which comes next in the text, as it is.
  void keep(std::string_view part);

  /// Maps the bytes of `part`, which comes next, up to the first that is not mapped. Returns how
  /// many those were.
  size_t map_ascii(std::string_view part, const AsciiMap& map);

  bool wrote_nothing() const { return next_.size == 0; }

  /// Makes what was written the text.
  void commit();

  /// Drops the end of the text.
  void shorten(size_t size) { current_.size = size; }

 private:
  struct Version {
    std::vector<char> bytes;
    size_t size = 0;
    std::vector<int32_t> origins;  ///< One for each character.

    /// The end of the text, with room for `count` more bytes and the padding.
    char* room(size_t count);
  };

  void keep_origins(size_t count);
  void clear_next();

  Version current_;
  Version next_;
  size_t read_ = 0;  ///< Characters of `current_` that have been replaced.
  bool partial_ = false;
  bool follows_origins_ = false;
};

}  // namespace stoker::text
