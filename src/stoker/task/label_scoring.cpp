// `--task zero-shot` with a language model.

#include <algorithm>
#include <cmath>
#include <utility>

#include <arrow/buffer.h>

#include "stoker/base/error.h"
#include "stoker/options/prompt_template.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/label_task.h"
#include "stoker/task/prompts.h"

namespace stoker {
namespace {

/// The labels come first, so that they are computed once for the job.
std::vector<PromptPart> default_message(const std::vector<std::string>& labels) {
  using enum PromptPart::Kind;
  std::vector<PromptPart> parts = {{kText, "Classify the text as one of these labels: "}};
  for (const std::string& label : labels) {
    parts.push_back({kData, label});
    parts.push_back({kText, &label == &labels.back() ? ".\n\nText: " : ", "});
  }
  parts.push_back({kValue});
  parts.push_back({kText, "\n\nLabel:"});
  return parts;
}

std::vector<PromptPart> message_of(const std::string& pattern) {
  const std::vector<std::string> columns = template_columns(pattern);
  if (columns.empty()) {
    throw UsageError(
        "--template for a language model must name a column, as in 'Post: {{text}} Topic:' or "
        "'Post: {{text}} Is this about {{}}? Answer yes or no.'");
  }
  std::vector<PromptPart> parts;
  for (const auto& [kind, text] : parse_template(pattern)) {
    if (kind == TemplatePart::Kind::kColumn) {
      const auto input = static_cast<int>(std::ranges::find(columns, text) - columns.begin());
      parts.push_back({PromptPart::Kind::kValue, "", input});
    } else {
      const bool is_label = kind == TemplatePart::Kind::kLabel;
      parts.push_back({is_label ? PromptPart::Kind::kQuestion : PromptPart::Kind::kText, text});
    }
  }
  return parts;
}

/// A base model continues the text, in which a word's token holds the space before it.
void join_answer_to_text(std::vector<PromptPart>& message, ChatFormat& chat) {
  std::string& last = message.back().text;
  last.erase(last.find_last_not_of(' ') + 1);
  if (last.ends_with('\n')) chat.answer_gap.clear();
}

class LabelScoringTask final : public LabelTask {
 public:
  LabelScoringTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : LabelTask(choose_labels(options), options), model_(std::move(model)) {
    const std::vector<std::string>& labels = config().labels;
    PromptRecipe recipe{.chat = model_->chat.value_or(ChatFormat()),
                        .contents = {options.prompt_template ? message_of(*options.prompt_template)
                                                             : default_message(labels)},
                        .name = "the chat template, --template and --labels"};
    if (labels.empty()) return;
    std::vector<PromptPart>& message = recipe.contents.front();
    if (recipe.chat.source.empty()) join_answer_to_text(message, recipe.chat);
    asks_ = std::ranges::count(message, PromptPart::Kind::kQuestion, &PromptPart::kind) > 0;
    if (!asks_ && config().scoring == Scoring::kSigmoid) {
      throw UsageError(
          "{} needs a question for each label, since labels that are answers only compete with "
          "each other; give a --template with {{}}, such as 'Post: {{text}} Is this about {{}}? "
          "Answer yes or no.'",
          options.multi_label ? "--multi-label" : "a single label");
    }
    if (asks_) recipe.questions = labels;
    recipe.answers = asks_ ? std::vector<std::string>{"yes", "no"} : labels;
    prompts_ = std::make_unique<Prompts>(*model_, std::move(recipe));
    if (!asks_) find_extensions();
  }

  int passes_per_row() const override { return prompts_ ? prompts_->sequences_per_row() : 0; }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& /*encoders*/) const override {
    return prompts_->make_preparer();
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    const size_t width = config().labels.size();
    const size_t sequences = prompts_->sequences_per_row();
    const std::span<const float> scores = outputs.floats()->span_as<float>();
    const size_t count = rows.sequence_count() / sequences;
    std::vector<float> logits(count * width);
    for (size_t row = 0; row < count; ++row) {
      const std::span<const float> own = scores.subspan(row * sequences, sequences);
      const std::span<float> out = std::span(logits).subspan(row * width, width);
      asks_ ? score_questions(own, out) : score_answers(own, out);
    }
    return columns_of(rows, arrow::Buffer::FromVector(std::move(logits)));
  }

 private:
  /// In the order of their tokens, the labels that extend one come right after it.
  void find_extensions() {
    const std::vector<size_t>& order = prompts_->answer_order();
    std::vector<size_t> open;
    for (size_t place = 0; place < order.size(); ++place) {
      const std::vector<int32_t>& ids = prompts_->answer_ids(order[place]);
      for (; !open.empty(); open.pop_back()) {
        const std::vector<int32_t>& shorter = prompts_->answer_ids(order[open.back()]);
        if (shorter == ids) {
          throw UsageError("the labels '{}' and '{}' have the same tokens",
                           config().labels[order[open.back()]], config().labels[order[place]]);
        }
        if (std::ranges::mismatch(shorter, ids).in1 == shorter.end()) break;
      }
      if (!open.empty()) extensions_.emplace_back(open.back(), place);
      open.push_back(place);
    }
  }

  void score_questions(std::span<const float> scores, std::span<float> logits) const {
    const size_t yes = prompts_->answer_order().front() == 0 ? 0 : 1;
    for (size_t place = 0; place < logits.size(); ++place) {
      logits[prompts_->question_order()[place]] =
          scores[2 * place + yes] - scores[2 * place + 1 - yes];
    }
  }

  /// An answer that begins with "science" may go on to "science fiction", so that label's
  /// probability is not the shorter one's too.
  void score_answers(std::span<const float> scores, std::span<float> logits) const {
    constexpr double kLeastShare = 1e-6;  // Below it, there is only the scores' rounding.
    std::vector<double> shares(scores.size(), 1);
    for (const auto& [shorter, longer] : extensions_) {
      shares[shorter] -= std::exp(static_cast<double>(scores[longer]) - scores[shorter]);
    }
    for (size_t place = 0; place < logits.size(); ++place) {
      logits[prompts_->answer_order()[place]] =
          static_cast<float>(scores[place] + std::log(std::max(shares[place], kLeastShare)));
    }
  }

  std::shared_ptr<const Model> model_;
  std::unique_ptr<const Prompts> prompts_;  ///< Null without labels.
  bool asks_ = false;                       ///< Whether each label has a question of its own.

  /// A label and one of its nearest extensions, as places in `Prompts::answer_order`.
  std::vector<std::pair<size_t, size_t>> extensions_;
};

}  // namespace

std::shared_ptr<const Task> make_label_scoring_task(std::shared_ptr<const Model> model,
                                                    const TaskOptions& options) {
  return std::make_shared<LabelScoringTask>(std::move(model), options);
}

}  // namespace stoker
