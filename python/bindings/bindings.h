#pragma once

// The parts of the module stoker._native, which python/stoker/_native.pyi describes.

#include <functional>

#include <nanobind/nanobind.h>

#include "stoker/predictor/hooks.h"

namespace stoker::python {

void bind_options(nanobind::module_& module);
void bind_predictor(nanobind::module_& module);
void translate_function_failures();
void bind_function_batch(nanobind::module_& module);
void bind_cluster(nanobind::module_& module);
void bind_tuning(nanobind::module_& module);
void bind_sentence_modules(nanobind::module_& module);
void bind_plan(nanobind::module_& module);
void bind_status(nanobind::module_& module);
void bind_spark_tuning(nanobind::module_& module);

/// Runs a function with the GIL, on a thread of its choice.
using WithGil = std::function<void(const std::function<void()>&)>;

/// The hooks for the Hub, chat templates and tables. `resolve_model` must outlive them.
Hooks python_hooks(nanobind::handle resolve_model, const WithGil& for_model,
                   const WithGil& for_table);

/// Likewise, the hook for a user's own model.
LoadFunction function_hook(nanobind::handle load_function, const WithGil& with_gil);

/// The part of `python_hooks` that writes Delta tables.
DeltaLogHooks delta_log_hooks(const WithGil& with_gil);

}  // namespace stoker::python
