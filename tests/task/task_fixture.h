#pragma once

#include <memory>
#include <string>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/json/from_string.h>

#include "model/loading.h"
#include "stoker/task/make_task.h"

namespace stoker::test {

inline std::shared_ptr<arrow::Array> column_of(const std::shared_ptr<arrow::DataType>& type,
                                               const std::string& json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

inline std::shared_ptr<const Task> task_of(const TinyModel& tiny, ModelOptions options = {}) {
  const std::shared_ptr<const Model> model = load(tiny, options);
  restrict_to_model(*model, options);
  return make_task(model, options);
}

inline PreparedRows prepare_columns(const Task& task, const arrow::ArrayVector& columns) {
  SharedEncoders encoders;
  return task.make_preparer(encoders)->prepare(columns);
}

/// `texts` is a JSON list.
inline PreparedRows prepare(const Task& task, const std::string& texts) {
  return prepare_columns(task, {column_of(arrow::utf8(), texts)});
}

/// The results for `texts` if the model gave `outputs`, checked against the task's fields.
inline FinishedRows finish(const Task& task, const std::string& texts, std::vector<float> outputs) {
  const PreparedRows rows = prepare(task, texts);
  FinishedRows finished =
      task.finish(rows, ModelOutputs(arrow::Buffer::FromVector(std::move(outputs))));
  const arrow::FieldVector fields = task.result_fields();
  EXPECT_EQ(finished.columns.size(), fields.size());
  for (size_t index = 0; index < fields.size(); ++index) {
    const arrow::Array& column = *finished.columns.at(index);
    EXPECT_EQ(column.ValidateFull().ToString(), "OK");
    EXPECT_EQ(column.type()->ToString(), fields[index]->type()->ToString());
    EXPECT_EQ(column.length(), rows.rows());
  }
  return finished;
}

/// Matches a column that holds these values, floats within 1e-5. NaN matches nothing.
MATCHER_P(holds_values, json, json) {
  *result_listener << arg->ToString();
  return arg->ApproxEquals(*column_of(arg->type(), json), arrow::EqualOptions().atol(1e-5));
}

inline auto is_row_error(int64_t row, const std::string& reason) {
  return testing::FieldsAre(row, testing::HasSubstr(reason), /*may_pass=*/false);
}

}  // namespace stoker::test
