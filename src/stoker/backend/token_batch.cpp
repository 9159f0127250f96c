#include "stoker/backend/token_batch.h"

#include <algorithm>
#include <iterator>

namespace stoker {

void TokenBatch::write_positions(std::optional<int> padding_id, int32_t* positions) const {
  const int32_t padding = padding_id.value_or(-1);
  for (int s = 0; s < sequences(); ++s) {
    int32_t last = padding;
    for (int token = offsets[s]; token < offsets[s + 1]; ++token) {
      positions[token] = ids[token] == padding ? padding : ++last;
    }
  }
}

std::span<const uint8_t> TokenBatch::images(int first, int count) const {
  if (pixels.empty()) return {};
  const size_t bytes = pixels.size() / sequences();
  return std::span(pixels).subspan(first * bytes, count * bytes);
}

std::span<uint8_t> TokenBatch::add_image(int length, size_t bytes) {
  offsets.push_back(tokens() + length);
  ids.resize(tokens());
  pixels.resize(pixels.size() + bytes);
  return std::span(pixels).last(bytes);
}

std::vector<int32_t> TokenBatch::elided_ids(int sequence) const {
  std::vector<int32_t> found(elided_tokens(sequence));
  for (int missing = static_cast<int>(found.size()); missing > 0;) {
    const int start = std::min(missing, elided[--sequence]);
    std::copy_n(ids.begin() + offsets[sequence], missing - start, found.begin() + start);
    missing = start;
  }
  return found;
}

void TokenBatch::append(const TokenBatch& other, int first, int count) {
  if (!other.elided.empty() && count > 0) {
    std::ranges::copy(other.elided_ids(first), std::back_inserter(ids));
    elided.resize(sequences() + 1);
    elided.insert(elided.end(), other.elided.begin() + first + 1,
                  other.elided.begin() + first + count);
  }
  const int32_t begin = other.offsets[first];
  const int32_t end = other.offsets[first + count];
  const int32_t shift = static_cast<int32_t>(ids.size()) - begin;
  if (!other.types.empty()) {
    types.resize(ids.size());
    types.insert(types.end(), other.types.begin() + begin, other.types.begin() + end);
  }
  ids.insert(ids.end(), other.ids.begin() + begin, other.ids.begin() + end);
  if (!types.empty()) types.resize(ids.size());
  for (int s = first + 1; s <= first + count; ++s) offsets.push_back(other.offsets[s] + shift);
  const std::span<const uint8_t> added = other.images(first, count);
  pixels.insert(pixels.end(), added.begin(), added.end());
  if (!other.scored.empty()) {
    scored.insert(scored.end(), other.scored.begin() + first, other.scored.begin() + first + count);
  }
  unpooled_tokens = other.unpooled_tokens;
  prefix = other.prefix;
}

}  // namespace stoker
