#pragma once

#include <functional>
#include <string>
#include <vector>

namespace stoker {

/// Renders a Jinja template with the variables in a JSON object. Throws ModelError.
using RenderTemplate =
    std::function<std::string(const std::string& source, const std::string& variables)>;

/// What a language model's chat template makes of a conversation, with slots for what varies.
struct ChatFormat {
  struct Slot {
    std::string before;  ///< The template's own text, since the last slot.
    int content = 0;     ///< Which of the varying texts goes here.

    /// Whether the template strips white space from it.
    bool trims_start = false;
    bool trims_end = false;
  };

  std::vector<Slot> slots = {{}};
  std::string closing = {};
  std::string answer_gap = " ";  ///< What comes between the prompt and an answer.

  /// The template's source. Empty for a base model, whose prompt is the text as it is, after the
  /// tokenizer's leading special tokens.
  std::string source = {};
};

}  // namespace stoker
