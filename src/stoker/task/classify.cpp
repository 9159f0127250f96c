#include "stoker/task/classify.h"

#include "stoker/task/label_columns.h"
#include "stoker/task/text_preparer.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

class ClassifyTask final : public Task {
 public:
  ClassifyTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : model_(std::move(model)),
        reading_{.window_overlap = choose_window_overlap(*model_, options)},
        columns_(model_->classifier, options) {}

  arrow::FieldVector result_fields() const override { return columns_.fields(); }
  int compared_column() const override { return columns_.compared_column(); }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return make_text_preparer(*model_, encoders, reading_);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    return columns_.finish(rows, mean_of_windows(rows, outputs.floats(), model_->output_width));
  }

 private:
  std::shared_ptr<const Model> model_;
  TextReading reading_;
  LabelColumns columns_;
};

}  // namespace

std::shared_ptr<const Task> make_classify_task(std::shared_ptr<const Model> model,
                                               const TaskOptions& options) {
  return std::make_shared<ClassifyTask>(std::move(model), options);
}

}  // namespace stoker
