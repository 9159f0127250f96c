#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "stoker/model/tags.h"
#include "stoker/text/tokenizer.h"

namespace stoker {

/// A token of a text, and the model's logit for each label.
struct TaggedToken {
  TextSpan span;
  std::span<const float> logits;
};

struct Entity {
  std::string_view text;  ///< Its code points from `start` up to `end`.
  std::string_view label;
  float confidence = 0;
  int32_t start = 0;
  int32_t end = 0;
};

/// A word has the tag of its first token, and an entity is a run of words of one kind, up to a tag
/// that ends it or begins another. Its confidence is their mean. White space at its ends is left
/// out. The entities point into `text` and `tags`.
std::vector<Entity> find_entities(std::string_view text, std::span<const TaggedToken> tokens,
                                  const std::vector<Tag>& tags);

}  // namespace stoker
