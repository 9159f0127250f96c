#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/tokenizer.h"

namespace stoker {

/// A language model's prompt, some of which is data: a row's values, and labels.
struct PromptText {
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  std::string text;
  std::vector<Range> data;  ///< In bytes, in order.

  void append(std::string_view more, bool is_data);

  /// About its last `size` bytes, from the start of a character.
  PromptText tail(size_t size) const;
};

/// Tokenizes prompts on one thread, each as one string. Data cannot spell a control token: one that
/// is special, is spelled `<|...|>`, or occurs in the markup. It must not outlive the tokenizer.
class PromptEncoder {
 public:
  /// `tokenizer` is from `load_tokenizer`. `markup` is the chat template's source and what it
  /// renders.
  PromptEncoder(const Tokenizer& tokenizer, std::string_view markup);
  ~PromptEncoder();

  /// All of its ids, with no special token added. Throws BadText as `TextEncoder::encode` does.
  std::vector<int32_t> encode(const PromptText& prompt);

  /// Where to cut `data`, on the tokenizer's truncation side. Entry n is how many bytes keep about
  /// n tokens. The last is all of them, unless there are over `most` tokens; then there are `most`
  /// + 2 entries, and the time taken does not depend on what lies past them.
  std::vector<size_t> cut_sizes(std::string_view data, size_t most);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker
