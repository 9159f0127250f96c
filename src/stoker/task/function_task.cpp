#include "stoker/task/function_task.h"

#include <algorithm>
#include <limits>

#include <arrow/array/array_nested.h>
#include <arrow/array/builder_base.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"

namespace stoker {
namespace {

/// The rows that the model failed on.
std::vector<RowError> blamed_rows(const PreparedRows& rows, const ModelOutputs& outputs) {
  std::vector<RowError> errors;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int s = rows.first_sequence[row]; s < rows.first_sequence[row + 1]; ++s) {
      if (!outputs.results()[s].columns)
        errors.push_back({row, outputs.results()[s].error, /*may_pass=*/true});
    }
  }
  return errors;
}

class FunctionTask final : public Task {
 public:
  FunctionTask(MakePreparer make_preparer, std::optional<arrow::FieldVector> fields)
      : make_preparer_(std::move(make_preparer)), fields_(std::move(fields)) {}

  arrow::FieldVector result_fields() const override {
    return fields_.value_or(arrow::FieldVector());
  }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return make_preparer_(encoders);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    FinishedRows finished{.columns = {}, .errors = blamed_rows(rows, outputs)};
    if (!fields_ && finished.errors.size() < outputs.results().size()) {
      throw ModelError(
          "the first rows gave no result to learn the model's columns from; give their types in "
          "--returns");
    }
    for (const auto& field : result_fields()) {
      const auto index = static_cast<int>(finished.columns.size());
      finished.columns.push_back(in_row_order(rows, outputs, index, *field));
    }
    return finished;
  }

 private:
  static std::shared_ptr<arrow::Array> in_row_order(const PreparedRows& rows,
                                                    const ModelOutputs& outputs, int column,
                                                    const arrow::Field& field) {
    const std::string subject = fmt::format(
        "cannot gather the column '{}' (see --max-records-per-batch if it is large)", field.name());
    const auto builder = unwrap(arrow::MakeBuilder(field.type()), subject);
    arrow::ArraySpan source;
    const arrow::RecordBatch* source_batch = nullptr;
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const int sequence = rows.first_sequence[row];
      if (!rows.has_sequences(row) || !outputs.results()[sequence].columns) {
        check(builder->AppendNull(), subject);
        continue;
      }
      const SequenceResult& result = outputs.results()[sequence];
      if (std::exchange(source_batch, result.columns.get()) != result.columns.get()) {
        source = arrow::ArraySpan(*result.columns->column_data(column));
      }
      check(builder->AppendArraySlice(source, result.row, 1), subject);
    }
    return unwrap(builder->Finish(), subject);
  }

  MakePreparer make_preparer_;
  std::optional<arrow::FieldVector> fields_;
};

class FloatsFromColumn final : public Task {
 public:
  FloatsFromColumn(std::shared_ptr<const Task> task, int width, bool per_token)
      : task_(std::move(task)), width_(width), per_token_(per_token) {}

  arrow::FieldVector result_fields() const override { return task_->result_fields(); }
  int passes_per_row() const override { return task_->passes_per_row(); }
  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return task_->make_preparer(encoders);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    // What is not finite gets no result.
    const auto place = [&](int sequence) {
      return rows.tokens().first_result_row(sequence, per_token_) * width_;
    };
    std::vector<float> floats(place(rows.sequence_count()),
                              std::numeric_limits<float>::quiet_NaN());
    for (int sequence = 0; sequence < rows.sequence_count(); ++sequence) {
      const SequenceResult& result = outputs.results()[sequence];
      if (!result.columns) continue;
      const arrow::ArrayData& lists = *result.columns->column_data(0);
      const int32_t* offsets = lists.GetValues<int32_t>(1) + result.row;
      const size_t size = offsets[1] - offsets[0];
      if (const size_t expected = place(sequence + 1) - place(sequence); size != expected) {
        throw ModelError("the model gave {} values for a text, where {} were expected", size,
                         expected);
      }
      std::copy_n(lists.child_data.front()->GetValues<float>(1) + offsets[0], size,
                  &floats[place(sequence)]);
    }
    FinishedRows finished =
        task_->finish(rows, ModelOutputs(arrow::Buffer::FromVector(std::move(floats))));
    for (RowError& blamed : blamed_rows(rows, outputs)) {
      const auto error = std::ranges::find(finished.errors, blamed.row, &RowError::row);
      if (error != finished.errors.end()) *error = std::move(blamed);
    }
    return finished;
  }

 private:
  std::shared_ptr<const Task> task_;
  size_t width_;
  bool per_token_;
};

}  // namespace

std::shared_ptr<const Task> make_function_task(MakePreparer make_preparer,
                                               std::optional<arrow::FieldVector> fields) {
  return std::make_shared<FunctionTask>(std::move(make_preparer), std::move(fields));
}

std::shared_ptr<const Task> with_floats_from_column(std::shared_ptr<const Task> task, int width,
                                                    bool per_token) {
  return std::make_shared<FloatsFromColumn>(std::move(task), width, per_token);
}

}  // namespace stoker
