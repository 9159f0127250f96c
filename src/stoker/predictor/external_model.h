#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/backend/external/function_columns.h"
#include "stoker/model/model.h"
#include "stoker/predictor/hooks.h"
#include "stoker/predictor/settings.h"
#include "stoker/task/task.h"

namespace stoker {

/// A user's own model as `Hooks::load_function` gives it.
struct LoadedFunction {
  Function function;
  PrepareFunction prepare;
  std::filesystem::path folder;  ///< Where its config.json is, if it has one.

  /// Whatever is known of it. With the task kAuto its results are its own columns; with another,
  /// the vector that the task expects. It has no transformer.
  Model model;

  /// If it takes tokens, it has a tokenizer in `model`, with `padding_id`, or names a folder here.
  std::optional<std::filesystem::path> tokenizer_folder;
  int32_t padding_id = 0;
  bool takes_prompt = true;  ///< False if its library would not put a prompt before the text.

  std::optional<std::filesystem::path> image_processor_folder;  ///< If it takes images.

  std::vector<std::string> input_names;  ///< The columns that it reads unless it is told others.
  bool takes_text = true;                ///< Whether a tensor of its input can hold strings.
};

/// A model that a user's function computes: what it reads, and its task and back end.
class ExternalModel {
 public:
  ExternalModel(const ModelOptions& options, const RuntimeOptions& runtime, const Hooks& hooks);

  const std::filesystem::path& folder() const { return loaded_.folder; }
  const std::shared_ptr<Model>& model() const { return model_; }
  const std::shared_ptr<const Backend>& backend() const { return backend_; }

  /// Applies `restrict_flags`, and sets `columns` exactly if it takes those, not text or images.
  void restrict(ModelOptions& options) const;

  /// Whether the result columns are known. They are once any task has had a result.
  bool knows_results() const;

  /// As `FunctionColumns::expect`.
  void expect_results(const arrow::FieldVector& fields) { columns_->expect(fields); }

  /// For a model that takes tokens: texts whose results show what it gives.
  static std::shared_ptr<arrow::Array> sample_texts();

  /// Called once those have been run.
  void settle_width();

  /// A task that `drops_results` serves to learn what they are.
  std::shared_ptr<const Task> make_task(const ModelSettings& settings, bool blames_rows,
                                        bool drops_results) const;

 private:
  void settle_tokenizer(const ModelOptions& options);
  void settle_image_processor();

  std::shared_ptr<FunctionColumns> columns_;
  LoadedFunction loaded_;
  std::shared_ptr<Model> model_;
  std::shared_ptr<const Backend> backend_;
};

}  // namespace stoker
