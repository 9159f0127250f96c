#include <algorithm>
#include <cmath>

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/decoder_rows.h"
#include "stoker/task/prompts.h"
#include "stoker/task/result_columns.h"
#include "stoker/task/text_column.h"
#include "stoker/task/text_pairs.h"
#include "stoker/task/text_preparer.h"

namespace stoker {
namespace {

class PairPreparer final : public Preparer {
 public:
  PairPreparer(const Model& model, SharedEncoders& encoders, const PairFrame& frame,
               const Prompt& prompt)
      : frame_(frame), prompt_(prompt), encoder_(model, encoders) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    const TextReader read_query = make_text_reader(*inputs.at(0));
    const TextReader read_passage = make_text_reader(*inputs.at(1));
    PreparedRows rows;
    rows.tokens().prefix = prompt_.ids;
    for (int64_t row = 0; row < inputs.front()->length(); ++row) {
      const std::optional<std::string_view> query = read_query(row);
      const std::optional<std::string_view> passage = read_passage(row);
      if (query && passage) add_or_fail_row(row, rows, [&] { add(row, *query, *passage, rows); });
      rows.first_sequence.push_back(rows.tokens().sequences());
    }
    return rows;
  }

 private:
  /// Cuts as the reference's "longest_first" does: the shorter text keeps up to half of the room,
  /// and the longer, which in a tie is the second, has the rest.
  void add(int64_t row, std::string_view query, std::string_view passage, PreparedRows& rows) {
    if (!is_utf8(query) || !is_utf8(passage)) {
      rows.errors.push_back({row, kNotUtf8});
      return;
    }
    if (!prompt_.text.empty()) query = prompted_.assign(prompt_.text).append(query);
    const int room = frame_.room();
    encode(query, passage, room + 1);
    // Which of them is the longer decides which gets the odd token.
    if (room % 2 == 1 && std::min(first_.size(), second_.size()) > room)
      encode(query, passage, kMostTextTokens);

    const int shorter = std::min({first_.size(), second_.size(), room / 2});
    const int longer = std::min(std::max(first_.size(), second_.size()), room - shorter);
    const bool first_is_longer = first_.size() > second_.size();
    if (!frame_.append(first_, first_is_longer ? longer : shorter, second_,
                       first_is_longer ? shorter : longer, rows.tokens())) {
      rows.errors.push_back({row, "the two texts have no token"});
    }
    if (first_.size() + second_.size() > room) rows.truncated_rows.push_back(row);
  }

  void encode(std::string_view query, std::string_view passage, int most) {
    encoder_.encode(query, most, first_);
    encoder_.encode(passage, most, second_);
  }

  const PairFrame& frame_;
  const Prompt& prompt_;
  PairTextEncoder encoder_;
  PairText first_, second_;
  std::string prompted_;
};

/// What is not finite stays so, though the activation would bound it.
float relevance_of(float logit, Activation activation) {
  if (!std::isfinite(logit) || activation == Activation::kIdentity) return logit;
  return activation == Activation::kTanh ? std::tanh(logit) : 1 / (1 + std::exp(-logit));
}

PromptRecipe chat_about_pair(const ChatFormat& usual, const RerankerConfig& config,
                             const std::string& instruction) {
  using enum PromptPart::Kind;
  // As in sentence-transformers, a template may leave out the model's own prompt.
  if (!config.instructed && !instruction.empty() && instruction != config.prompt) {
    throw UsageError("this model's chat template has no place for --prompt or --prompt-name");
  }
  return {.chat = instruction.empty() ? usual : config.instructed.value_or(usual),
          .contents = {{{kValue, "", RerankerConfig::kQuery}},
                       {{kValue, "", RerankerConfig::kPassage}},
                       {{kText, instruction}}},
          .spares_first = true,
          .name = "the chat template and the prompt"};
}

class RerankTask final : public Task {
 public:
  RerankTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : model_(std::move(model)) {
    const RerankerConfig& config = model_->reranker;
    prompt_.text = config.saved_prompts
                       ? choose_prompt_text(*config.saved_prompts, config.prompt, options)
                       : config.prompt;
    if (const std::optional<ChatFormat>& chat = model_->chat) {
      prompts_ = std::make_unique<Prompts>(*model_, chat_about_pair(*chat, config, prompt_.text));
      return;
    }
    frame_ = std::make_unique<PairFrame>(*model_);
    if (prompt_.text.empty()) return;
    SharedEncoders encoders;
    PairText start;
    PairTextEncoder(*model_, encoders).encode(prompt_.text, frame_->room(), start);
    prompt_.ids = std::make_shared<const std::vector<int32_t>>(frame_->opening(start));
  }

  arrow::FieldVector result_fields() const override {
    return {arrow::field("relevance", RowOutputs::values_type(model_->output_width))};
  }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    if (prompts_) return prompts_->make_preparer();
    return fitting_decoder(*model_,
                           std::make_unique<PairPreparer>(*model_, encoders, *frame_, prompt_));
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    std::vector<float> scores;
    for (const float logit : outputs.floats()->span_as<float>()) {
      scores.push_back(relevance_of(logit, model_->reranker.activation));
    }
    const RowOutputs relevance(rows, arrow::Buffer::FromVector(std::move(scores)),
                               model_->output_width);
    return {{relevance.values()}, relevance.errors()};
  }

 private:
  std::shared_ptr<const Model> model_;
  Prompt prompt_;

  // A pair goes in one of these: a language model's chat, or else the tokenizer's special tokens.
  std::unique_ptr<const Prompts> prompts_;
  std::unique_ptr<const PairFrame> frame_;
};

}  // namespace

std::shared_ptr<const Task> make_rerank_task(std::shared_ptr<const Model> model,
                                             const TaskOptions& options) {
  return std::make_shared<RerankTask>(std::move(model), options);
}

}  // namespace stoker
