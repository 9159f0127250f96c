// Loaded models, their runs over tables in memory, and jobs over files.

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include <arrow/record_batch.h>
#include <malloc.h>

#include "arrow_capsules.h"
#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/base/arrow_status.h"
#include "stoker/base/number_text.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"
#include "stoker/cli/run_text.h"
#include "stoker/job/job.h"
#include "stoker/job/memory_run.h"
#include "stoker/job/telemetry/measured_run.h"
#include "stoker/report/report.h"
#include "stoker/table/columns/template_inputs.h"

namespace stoker::python {
namespace {

using PredictorHandle = Threaded<Predictor>;
using RunHandle = Threaded<MemoryRun>;

struct Results {
  arrow::RecordBatchVector batches;
  std::shared_ptr<arrow::Schema> schema;
};

PredictorHandle load(const JobOptions& options, nb::handle host, const nb::dict& sources) {
  Services services(host);
  for (const auto [name, source] : sources) {
    services.hooks.sources[from_python(name)] = {from_python(source[0]), from_python(source[1])};
  }
  return PredictorHandle(services.run(nullptr, [&](const JobContext& context) {
    return std::make_shared<Predictor>(options, context.hooks, context.notify);
  }));
}

void close_model(PredictorHandle& model) {
  model.release();
  const WithoutGil released;
  malloc_trim(0);
}

JobStats run_files(const JobOptions& options, nb::handle host, const nb::callable& on_progress,
                   const PredictorHandle* loaded, JobRole role) {
  Services services(host);
  const JobObserver observer{.on_progress =
                                 [&](const JobStats& stats) {
                                   services.caller.call([&] { on_progress(JobStats(stats)); });
                                 },
                             .role = role};
  return services.run(loaded, [&](const JobContext& context) {
    JobStats stats = run_job(options, context, observer);
    report::write_report(options, stats);
    return stats;
  });
}

nb::dict model_files(const PredictorHandle& handle) {
  const std::shared_ptr<Predictor> predictor = handle.share();
  nb::dict models;
  for (const auto& model : predictor->models()) {
    nb::list files;
    for (const auto& file : model->model().files) files.append(file.native());
    models[to_python(model->options().name)] = nb::make_tuple(model->folder().native(), files);
  }
  return models;
}

nb::dict model_sources(const PredictorHandle& handle) {
  const std::shared_ptr<Predictor> predictor = handle.share();
  nb::dict sources;
  for (const auto& model : predictor->models()) {
    sources[to_python(model->options().name)] =
        nb::make_tuple(model->source().model, model->source().revision);
  }
  return sources;
}

nb::list readers_of_every_column(const PredictorHandle& handle, const JobOptions& options) {
  nb::list names;
  for (const ModelOptions& model : applicable_options(options, handle.share()->models())) {
    if (model.columns && model.columns->empty()) names.append(model.name);
  }
  return names;
}

nb::dict columns_of_templates(const PredictorHandle& handle, const JobOptions& options) {
  nb::dict by_model;
  for (const ModelOptions& model : applicable_options(options, handle.share()->models())) {
    nb::list names;
    for (const NamedInput& input : template_inputs(model)) names.append(to_python(input.name));
    if (!names.empty()) by_model[to_python(model.name)] = names;
  }
  return by_model;
}

RunHandle start_run(const PredictorHandle& handle, const JobOptions& options, nb::handle schema,
                    int64_t expected_rows, bool as_ready) {
  const auto delivery = as_ready ? MemoryRun::Delivery::kAsReady : MemoryRun::Delivery::kAtEnd;
  const std::shared_ptr<arrow::Schema> input = import_schema(schema);
  return RunHandle(handle.without_gil([&](const auto& model) {
    return std::make_shared<MemoryRun>(model, options, input, expected_rows, delivery);
  }));
}

bool learn_from(const PredictorHandle& handle, const JobOptions& options, nb::handle table) {
  const std::shared_ptr<arrow::RecordBatchReader> batches = import_stream(table);
  std::shared_ptr<Predictor> shared = handle.share();
  bool is_enough = false;
  Caller().wait_for([&] {
    const std::shared_ptr<Predictor> model = std::move(shared);
    while (!is_enough) {
      const auto batch = unwrap<InputError>(batches->Next(), "cannot read the table");
      if (!batch) break;
      is_enough = MemoryRun::learn_from(*model, options, *batch);
    }
  });
  return is_enough;
}

bool feed(const RunHandle& handle, nb::handle table) {
  const std::shared_ptr<arrow::RecordBatchReader> batches = import_stream(table);
  return handle.without_gil([&](const auto& run) {
    while (const auto batch = unwrap<InputError>(batches->Next(), "cannot read the table")) {
      if (!run->feed(*batch)) return false;
    }
    return true;
  });
}

/// A member of MemoryRun as a method that runs without the GIL.
template <class Result>
auto released(Result (MemoryRun::*member)()) {
  return [member](const RunHandle& handle) {
    return handle.without_gil([&](const auto& run) { return ((*run).*member)(); });
  };
}

/// Likewise, one that waits for at most some milliseconds.
auto released(bool (MemoryRun::*member)(std::chrono::milliseconds)) {
  return [member](const RunHandle& handle, int milliseconds) {
    const std::chrono::milliseconds limit(milliseconds);
    return handle.without_gil([&](const auto& run) { return ((*run).*member)(limit); });
  };
}

void bind_run(nb::module_& module) {
  nb::class_<Results>(module, "Results")
      .def(
          "__arrow_c_stream__",
          [](const Results& results, nb::handle /*requested_schema*/) {
            return export_stream(results.batches, results.schema);
          },
          nb::arg("requested_schema") = nb::none());

  nb::class_<RunHandle>(module, "Run")
      .def("feed", feed, nb::arg("table"))
      .def("wait_until_drained", released(&MemoryRun::wait_until_drained))
      .def("wait_until_read", released(&MemoryRun::wait_until_read), nb::arg("milliseconds"))
      .def("end_input", released(&MemoryRun::end_input))
      .def("stats", released(&MemoryRun::stats))
      .def("wait_for_results", released(&MemoryRun::wait_for_results), nb::arg("milliseconds"))
      .def("no_results",
           [](const RunHandle& handle) { return Results{{}, handle.share()->output_schema()}; })
      .def("take",
           [](const RunHandle& handle) {
             return handle.without_gil(
                 [](const auto& run) { return Results{run->take(), run->output_schema()}; });
           })
      .def("stop", [](const RunHandle& handle) {
        if (!handle.is_inherited()) released (&MemoryRun::stop)(handle);
      });
}

void bind_stats(nb::module_& module) {
  nb::class_<JobStats>(module, "Stats")
      .def("json",
           [](const JobStats& stats) {
             const std::string json = stats_json(stats);
             return nb::bytes(json.data(), json.size());
           })
      .def_ro("pending_bytes", &JobStats::pending_bytes)
      .def_ro("leaves_changes", &JobStats::leaves_changes)
      .def("progress_bar", cli::progress_bar, nb::arg("columns"))
      .def("progress_line", cli::progress_line)
      .def("share_done", cli::share_done)
      .def("warning_lines",
           [](const JobStats& stats) { return transformed(cli::warning_lines(stats), printable); });
}

}  // namespace

void bind_predictor(nb::module_& module) {
  bind_stats(module);
  bind_run(module);
  nb::class_<PredictorHandle>(module, "Predictor")
      .def("files", model_files)
      .def("sources", model_sources)
      .def(
          "initial_stats",
          [](const PredictorHandle& handle, const JobOptions& options) {
            return initial_stats(*handle.share(), options);
          },
          nb::arg("options"))
      .def("takes_images",
           [](const PredictorHandle& handle) {
             return std::ranges::any_of(handle.share()->models(), [](const auto& model) {
               return model->model().image.has_value();
             });
           })
      .def("needs_sample",
           [](const PredictorHandle& handle) { return handle.share()->needs_sample(); })
      .def("readers_of_every_column", readers_of_every_column, nb::arg("options"))
      .def("template_columns", columns_of_templates, nb::arg("options"))
      .def("learn_from", learn_from, nb::arg("options"), nb::arg("table"))
      .def("start", start_run, nb::arg("options"), nb::arg("schema"), nb::arg("expected_rows"),
           nb::arg("as_ready"))
      .def("close", close_model);
  module.def(
      "printable",
      [](const nb::bytes& text) { return nb::str(printable({text.c_str(), text.size()}).c_str()); },
      nb::arg("text"));
  module.def("duration_text", duration_text, nb::arg("seconds"));
  module.def(
      "count_of", [](int64_t count, const std::string& noun) { return count_of(count, noun); },
      nb::arg("count"), nb::arg("noun"));
  module.def("rate_figure", rate_figure, nb::arg("rate"));
  module.def("is_native_thread", [] { return thread_cancellation != nullptr; });
  module.def("load", load, nb::arg("options"), nb::arg("host"), nb::arg("sources"));
  nb::enum_<JobRole>(module, "JobRole")
      .value("WHOLE", JobRole::kWhole)
      .value("PREPARE", JobRole::kPrepare)
      .value("PREPARED_SHARD", JobRole::kPreparedShard);
  module.def("run", run_files, nb::arg("options"), nb::arg("host"), nb::arg("on_progress"),
             nb::arg("model").none(), nb::arg("role"));
}

}  // namespace stoker::python
