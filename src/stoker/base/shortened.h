#pragma once

#include <string>
#include <string_view>

namespace stoker {

/// `text`, or if it has more than `most_bytes`, the whole characters within those and then "...".
inline std::string shortened(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  while (most_bytes > 0 && (text[most_bytes] & 0xC0) == 0x80) --most_bytes;
  return std::string(text.substr(0, most_bytes)) + "...";
}

}  // namespace stoker
