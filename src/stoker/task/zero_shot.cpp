#include <algorithm>

#include <arrow/buffer.h>
#include <fmt/format.h>

#include "stoker/base/error.h"
#include "stoker/model/task_choice.h"
#include "stoker/options/prompt_template.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/decoder_rows.h"
#include "stoker/task/label_task.h"
#include "stoker/task/text_pairs.h"
#include "stoker/task/text_preparer.h"

namespace stoker {
namespace {

constexpr const char* kUsualTemplate = "This example is {}.";

/// Braces mean what they do to Python's str.format, so only `{0}` may be repeated.
std::string hypothesis_of(const std::string& pattern, const std::string& label) {
  std::string hypothesis;
  std::vector<std::string> fields;
  for (const auto& [kind, text] : parse_template(pattern)) {
    const bool is_text = kind == TemplatePart::Kind::kText;
    hypothesis += is_text ? text : label;
    if (!is_text) fields.push_back(text);
  }
  const bool is_numbered = std::ranges::count(fields, "0") == std::ssize(fields);
  if (!fields.empty() && (is_numbered || fields == std::vector<std::string>{""})) return hypothesis;
  throw UsageError(
      "--template needs one {{}} in the place of the label, and any other brace doubled, but is "
      "'{}'",
      pattern);
}

int find_entailment(const std::vector<std::string>& outputs, std::optional<int> asked) {
  const int count = static_cast<int>(outputs.size());
  if (count < 2)
    throw ModelError(
        "--task zero-shot needs a model for entailment, but this one has a single output");
  if (asked >= count) {
    throw UsageError("--entailment-index must be from 0 to {} for this model, not {}", count - 1,
                     *asked);
  }
  if (asked) return *asked;
  const auto named = std::ranges::find_if(outputs, names_entailment);
  if (named != outputs.end()) return static_cast<int>(named - outputs.begin());
  throw UsageError(
      "none of the model's outputs ({:.200}) is named entailment; if one means that, give its "
      "--entailment-index",
      fmt::to_string(fmt::join(outputs, ", ")));
}

/// Makes a sequence of each row's text with each hypothesis. Only the text is ever cut.
class PremisePreparer final : public Preparer {
 public:
  PremisePreparer(const Model& model, SharedEncoders& encoders, const PairFrame& frame,
                  const std::vector<PairText>& hypotheses)
      : frame_(frame), hypotheses_(hypotheses), encoder_(model, encoders) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    PreparedRows rows;
    add_text_rows(*inputs.front(), rows, [&](int64_t row, auto text) { add(row, text, rows); });
    return rows;
  }

 private:
  void add(int64_t row, std::string_view text, PreparedRows& rows) {
    encoder_.encode(text, frame_.room(), premise_);
    bool was_cut = false;
    for (const PairText& hypothesis : hypotheses_) {
      const int kept = std::min(premise_.size(), frame_.room() - hypothesis.size());
      frame_.append(premise_, kept, hypothesis, hypothesis.size(), rows.tokens());
      was_cut = was_cut || kept < premise_.size();
    }
    if (was_cut) rows.truncated_rows.push_back(row);
  }

  const PairFrame& frame_;
  const std::vector<PairText>& hypotheses_;
  PairTextEncoder encoder_;
  PairText premise_;
};

class ZeroShotTask final : public LabelTask {
 public:
  ZeroShotTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : LabelTask(choose_labels(options), options), model_(std::move(model)), frame_(*model_) {
    if (!options.labels) return;
    entailment_ = find_entailment(model_->classifier.labels, options.entailment_index);
    const std::string pattern = options.prompt_template.value_or(kUsualTemplate);
    SharedEncoders encoders;
    PairTextEncoder encoder(*model_, encoders);
    for (const std::string& label : config().labels) {
      PairText& hypothesis = hypotheses_.emplace_back();
      encoder.encode(hypothesis_of(pattern, label), frame_.room(), hypothesis);
      if (hypothesis.ids.empty()) throw UsageError("the label '{}' has no token", label);
      if (hypothesis.size() == frame_.room()) {
        throw UsageError(
            "the label '{:.80}' and --template leave no room for text in the limit of {} tokens, "
            "set by {}",
            label, model_->max_tokens, model_->max_tokens_source);
      }
    }
  }

  int passes_per_row() const override { return static_cast<int>(hypotheses_.size()); }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return fitting_decoder(
        *model_, std::make_unique<PremisePreparer>(*model_, encoders, frame_, hypotheses_));
  }

  /// A label that stands by itself gets the softmax of entailment against contradiction, which is
  /// the sigmoid of their difference. The reference takes contradiction to be at the other end.
  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    const size_t width = model_->output_width;
    const size_t contradiction = entailment_ == 0 ? width - 1 : 0;
    const bool stands_alone = config().scoring == Scoring::kSigmoid;
    std::vector<float> logits(rows.sequence_count());
    for (size_t sequence = 0; sequence < logits.size(); ++sequence) {
      const float* output = outputs.floats()->data_as<float>() + sequence * width;
      logits[sequence] = output[entailment_] - (stands_alone ? output[contradiction] : 0);
    }
    return columns_of(rows, arrow::Buffer::FromVector(std::move(logits)));
  }

 private:
  std::shared_ptr<const Model> model_;
  PairFrame frame_;
  int entailment_ = 0;
  std::vector<PairText> hypotheses_;
};

}  // namespace

std::shared_ptr<const Task> make_zero_shot_task(std::shared_ptr<const Model> model,
                                                const TaskOptions& options) {
  return std::make_shared<ZeroShotTask>(std::move(model), options);
}

}  // namespace stoker
