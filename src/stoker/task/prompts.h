#pragma once

// A row's values, inside a language model's prompts.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/model/model.h"
#include "stoker/task/task.h"
#include "stoker/text/prompt_encoder.h"

namespace stoker {

struct PromptPart {
  enum class Kind {
    kText,      ///< In which a control token is that token.
    kData,      ///< In which it is plain text, as it is in the two kinds below.
    kValue,     ///< The row's value of an input column.
    kQuestion,  ///< One of `PromptRecipe::questions`.
  };

  Kind kind = Kind::kText;
  std::string text = {};
  int input = 0;
};

struct PromptRecipe {
  ChatFormat chat;
  std::vector<std::vector<PromptPart>> contents;  ///< For the chat's slots.

  /// A row has a sequence for each question with each answer, whose tokens are scored. With no
  /// answers, a sequence is the prompt alone.
  std::vector<std::string> questions = {""};
  std::vector<std::string> answers = {};

  /// Whether the first input is kept whole for as long as that leaves room for the others.
  /// Otherwise the longest value is cut first.
  bool spares_first = false;

  std::string name = {};  ///< Of all that is not a row's own, for messages.
};

/// The part of the work that is done once for a job. Immutable; it must not outlive the model.
class Prompts {
 public:
  /// Throws UsageError if the recipe leaves no room for a row's values.
  Prompts(const Model& model, PromptRecipe recipe);

  const std::vector<int32_t>& answer_ids(size_t answer) const { return answers_[answer]; }

  /// The answers, in the order of their tokens.
  const std::vector<size_t>& answer_order() const { return answer_order_; }

  /// A row's sequences are, for each of these questions, each answer in `answer_order`.
  const std::vector<size_t>& question_order() const { return question_order_; }

  int sequences_per_row() const { return static_cast<int>(suffixes_.size() * answers_.size()); }

  /// It must not outlive this object.
  std::unique_ptr<Preparer> make_preparer() const;

 private:
  class RowPreparer;
  using Ids = std::vector<int32_t>;
  using Values = std::span<const std::string_view>;

  PromptText fill(Values values, size_t question) const;
  Ids encode(PromptEncoder& encoder, const PromptText& prompt) const;
  void encode_answers(PromptEncoder& encoder, Values samples);
  void encode_questions(PromptEncoder& encoder, Values samples);

  const Model& model_;
  PromptRecipe recipe_;
  std::vector<int> uses_;  ///< How many times the prompt has each input.

  std::vector<Ids> answers_;  ///< At least one, which may be empty.
  std::vector<size_t> answer_order_;
  int prompt_limit_ = 0;  ///< What the longest answer leaves of the model's limit.
  int room_ = 0;          ///< What the longest question's own tokens leave of that.

  /// Each question's tokens, from the first in which any differ.
  std::vector<Ids> suffixes_;
  std::vector<size_t> question_order_;

  /// The first question's suffix, with the tokens just before it. If a row's prompt ends so, its
  /// values have not reached the suffixes, which serve it as they are. Empty if they never do.
  Ids anchored_suffix_;

  std::shared_ptr<const Ids> prefix_;
};

}  // namespace stoker
