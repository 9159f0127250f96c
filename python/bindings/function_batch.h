#pragma once

// The batches that go to a user's function and come back. All of these need the GIL.

#include <memory>

#include <nanobind/nanobind.h>

#include "stoker/backend/external/function.h"

namespace stoker::python {

/// As a `_native.Batch`.
nanobind::object give_batch(std::shared_ptr<arrow::RecordBatch> batch);

/// From pairs of a name and its values: a contiguous array in host memory, by DLPack or the buffer
/// protocol, or an Arrow batch of one column. An array is copied, so its owner may use it again.
NamedColumns take_columns(nanobind::handle pairs);

}  // namespace stoker::python
