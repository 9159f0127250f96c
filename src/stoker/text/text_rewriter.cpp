#include "stoker/text/text_rewriter.h"

#include <numeric>
#include <utility>

#include <utf8proc.h>

#include "stoker/text/utf8.h"

namespace stoker::text {

char* TextRewriter::Version::room(size_t count) {
  if (size + count + kPadding > bytes.size()) bytes.resize(size + count + kPadding + 1024);
  return bytes.data() + size;
}

void TextRewriter::load(std::string_view text, bool partial, std::optional<int32_t> first_origin) {
  partial_ = partial;
  follows_origins_ = first_origin.has_value();
  clear_next();  // A step may have thrown halfway.
  current_.size = 0;
  std::copy(text.begin(), text.end(), current_.room(text.size()));
  current_.size = text.size();
  if (follows_origins_) {
    current_.origins.resize(count_characters(text));
    std::iota(current_.origins.begin(), current_.origins.end(), *first_origin);
  }
}

void TextRewriter::put(char32_t c, int replaced) {
  auto* out = reinterpret_cast<utf8proc_uint8_t*>(next_.room(4));
  next_.size += utf8proc_encode_char(c, out);
  if (!follows_origins_) return;
  next_.origins.push_back(current_.origins[replaced > 0 ? read_ : read_ - 1]);
  read_ += replaced;
}

void TextRewriter::rebind_last() {
  if (follows_origins_) next_.origins.back() = current_.origins[read_++];
}

void TextRewriter::keep(std::string_view part) {
  std::copy(part.begin(), part.end(), next_.room(part.size()));
  next_.size += part.size();
  if (follows_origins_) keep_origins(count_characters(part));
}

size_t TextRewriter::map_ascii(std::string_view part, const AsciiMap& map) {
  char* out = next_.room(part.size());
  size_t count = 0;
  for (; count + 8 <= part.size(); count += 8) {
    uint8_t all = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      const uint8_t mapped = map[static_cast<uint8_t>(part[count + i])];
      out[count + i] = static_cast<char>(mapped);
      all |= mapped;
    }
    if (all == kNotMapped) break;
  }
  for (; count < part.size(); ++count) {
    const uint8_t mapped = map[static_cast<uint8_t>(part[count])];
    if (mapped == kNotMapped) break;
    out[count] = static_cast<char>(mapped);
  }
  next_.size += count;
  if (follows_origins_) keep_origins(count);
  return count;
}

void TextRewriter::keep_origins(size_t count) {
  const auto kept = origins().subspan(read_, count);
  next_.origins.insert(next_.origins.end(), kept.begin(), kept.end());
  read_ += count;
}

void TextRewriter::commit() {
  next_.room(0);
  std::swap(current_, next_);
  clear_next();
}

void TextRewriter::clear_next() {
  next_.size = 0;
  next_.origins.clear();
  read_ = 0;
}

}  // namespace stoker::text
