#include "stoker/base/error.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/result_columns.h"
#include "stoker/task/text_preparer.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

Prompt choose_prompt(const Model& model, const TaskOptions& options) {
  const EmbeddingConfig& config = model.embedding;
  Prompt prompt{choose_prompt_text(config.prompts, config.default_prompt, options)};
  if (prompt.text.empty()) return prompt;

  std::vector<int32_t> ids;
  model.tokenizer->make_encoder()->encode(prompt.text, model.max_tokens, ids, nullptr);
  const int tokens = static_cast<int>(ids.size());
  if (tokens >= model.max_tokens) {
    throw UsageError("the prompt leaves no room for text in the limit of {} tokens, set by {}",
                     model.max_tokens, model.max_tokens_source);
  }
  ids.resize(tokens - model.tokenizer->trailing_special_tokens());
  prompt.ids = std::make_shared<const std::vector<int32_t>>(std::move(ids));
  if (!config.pools_prompt) {
    // sentence-transformers leaves out the opening special tokens too, and all closing ones but
    // one.
    prompt.unpooled_tokens = tokens - (model.tokenizer->trailing_special_tokens() > 0 ? 1 : 0);
  }
  return prompt;
}

class EmbedTask final : public Task {
 public:
  EmbedTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : model_(std::move(model)),
        reading_{choose_prompt(*model_, options), choose_window_overlap(*model_, options)} {}

  arrow::FieldVector result_fields() const override {
    return {arrow::field("embedding", arrow::list(arrow::float32()))};
  }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return make_text_preparer(*model_, encoders, reading_);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    const EmbeddingConfig& config = model_->embedding;
    const int width = model_->output_width;
    const RowOutputs vectors(
        rows, mean_of_windows(rows, outputs.floats(), width, config.normalizes ? config.width : 0),
        width);
    return {{vectors.output_lists(config.width)}, vectors.errors()};
  }

 private:
  std::shared_ptr<const Model> model_;
  TextReading reading_;
};

}  // namespace

std::shared_ptr<const Task> make_embed_task(std::shared_ptr<const Model> model,
                                            const TaskOptions& options) {
  return std::make_shared<EmbedTask>(std::move(model), options);
}

}  // namespace stoker
