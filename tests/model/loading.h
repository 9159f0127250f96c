#pragma once

#include <memory>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/model/model.h"
#include "support/error_matchers.h"
#include "support/tiny_model.h"

namespace stoker::test {

/// The folder is gone on return; the model's mapped weights outlive it.
inline std::shared_ptr<const Model> load(const TinyModel& tiny, const ModelOptions& options = {}) {
  const TemporaryFolder folder;
  return load_model(tiny.write(folder), options);
}

/// A callable for `throws`.
inline auto loading(const TinyModel& tiny, const ModelOptions& options = {}) {
  return [=] { load(tiny, options); };
}

inline ModelOptions for_task(TaskKind task) {
  ModelOptions options;
  options.task = task;
  return options;
}

inline std::vector<float> values_of(const Tensor& tensor) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    tensor.read_row(row, &values[static_cast<size_t>(row) * tensor.columns]);
  }
  return values;
}

}  // namespace stoker::test
