#include "stoker/task/builtin_tasks.h"
#include "stoker/task/label_task.h"
#include "stoker/task/text_preparer.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

class ClassifyTask final : public LabelTask {
 public:
  ClassifyTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : LabelTask(model->classifier, options),
        model_(std::move(model)),
        reading_{.window_overlap = choose_window_overlap(*model_, options)} {}

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return make_text_preparer(*model_, encoders, reading_);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    return columns_of(rows, mean_of_windows(rows, outputs.floats(), model_->output_width));
  }

 private:
  std::shared_ptr<const Model> model_;
  TextReading reading_;
};

}  // namespace

std::shared_ptr<const Task> make_classify_task(std::shared_ptr<const Model> model,
                                               const TaskOptions& options) {
  return std::make_shared<ClassifyTask>(std::move(model), options);
}

}  // namespace stoker
