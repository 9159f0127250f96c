// The module itself, and the command line.

#include <filesystem>
#include <optional>
#include <string>

#include <arrow/record_batch.h>

#include "arrow_capsules.h"
#include "bindings.h"
#include "interpreter.h"
#include "stoker/backend/cuda/library.h"
#include "stoker/base/arrow_status.h"
#include "stoker/base/error.h"
#include "stoker/base/forks.h"
#include "stoker/cli/cli.h"
#include "stoker/model/model.h"
#include "stoker/model/weights.h"
#include "stoker/table/storage/object_storage.h"

namespace stoker::python {
namespace {

/// Why the model in a folder that has no weights yet cannot be run, or None.
std::optional<std::string> early_refusal(const std::string& folder, const ModelOptions& options) {
  try {
    load_model(folder, options);
  } catch (const MissingWeights&) {
    return std::nullopt;
  } catch (const ModelError& error) {
    return error.what();
  } catch (const UsageError&) {
    return std::nullopt;  // The real load throws it again, with its type.
  }
  return std::nullopt;
}

/// NVIDIA's wheels need not lie beside stoker: pip leaves them in any environment that this one
/// inherits from.
void note_package_folders() {
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    if (nb::isinstance<nb::str>(folder))
      cuda::python_package_folders().push_back(from_python(folder));
  }
}

/// Runs `function` on this thread, and throws what Python raises in it as `E`.
template <class E>
void with_gil_or_throw(const std::function<void()>& function) {
  const nb::gil_scoped_acquire gil;
  try {
    function();
  } catch (const nb::python_error& error) {
    throw E("{}", from_python(nb::str(error.value())));
  }
}

int run_command(const Strings& arguments, const nb::callable& resolve_model,
                const nb::callable& load_function) {
  Hooks hooks =
      python_hooks(resolve_model, with_gil_or_throw<ModelError>, with_gil_or_throw<InputError>);
  hooks.load_function = function_hook(load_function, with_gil_or_throw<ModelError>);
  const WithoutGil released;
  return cli::main(arguments, hooks);
}

/// By Python's hooks and not pthread_atfork, since a step may need the GIL in order to end.
void register_fork_hooks() {
  const nb::object before = nb::cpp_function([] {
    const WithoutGil released;
    before_fork();
  });
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = before,
      nb::arg("after_in_parent") = nb::cpp_function(after_fork_in_parent),
      nb::arg("after_in_child") = nb::cpp_function(after_fork_in_child));
}

void bind_module(nb::module_& module) {
  // Objects that a daemon thread still holds at exit are not leaks.
  nb::set_leak_warnings(false);
  module.attr("version") = STOKER_VERSION;
  module.def("main", run_command, nb::arg("arguments"), nb::arg("resolve_model"),
             nb::arg("load_function"));
  note_package_folders();
  register_fork_hooks();
  bind_options(module);
  bind_predictor(module);
  bind_cluster(module);
  translate_function_failures();
  bind_function_batch(module);
  bind_tuning(module);
  bind_sentence_modules(module);
  bind_plan(module);
  bind_status(module);
  bind_spark_tuning(module);
}

}  // namespace

Hooks python_hooks(nb::handle resolve_model, const WithGil& for_model, const WithGil& for_table) {
  Hooks hooks;
  hooks.resolve_model = [=](const ModelOptions& options) {
    std::filesystem::path folder;
    const auto refusal = [=](const std::string& partial) {
      return early_refusal(partial, options);
    };
    for_model([&] {
      folder = from_python(resolve_model(options.model, options.revision, nb::cpp_function(refusal),
                                         std::string(name_of(options.task))));
    });
    return folder;
  };
  hooks.render_template = [=](const std::string& source, const std::string& variables) {
    std::string rendered;
    std::optional<std::string> failure;
    for_model([&] {
      try {
        const nb::bytes bytes(nb::module_::import_("stoker._chat_template")
                                  .attr("render")(nb::bytes(source.data(), source.size()),
                                                  nb::bytes(variables.data(), variables.size())));
        rendered.assign(bytes.c_str(), bytes.size());
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C.
        failure = from_python(nb::repr(error.value()));
      }
    });
    if (failure) throw ModelError("{}", *failure);
    return rendered;
  };
  hooks.tables.list_delta_table = [=](const std::string& folder) {
    TableListing listing;
    const auto options = delta_storage_options(folder);
    for_table([&] {
      const nb::object schema_and_files =
          nb::module_::import_("stoker._delta").attr("list_table")(folder, options);
      listing = {import_schema(schema_and_files[0]), import_batch(schema_and_files[1])};
    });
    return listing;
  };
  hooks.tables.delta_log = delta_log_hooks(for_table);
  hooks.tables.list_workbook = [=](const std::string& path, std::string_view bytes,
                                   const std::optional<std::string>& sheet) {
    WorkbookListing listing;
    std::shared_ptr<arrow::RecordBatchReader> cells;
    for_table([&] {
      const nb::object sheets_and_cells =
          nb::module_::import_("stoker._workbook")
              .attr("list_workbook")(path, nb::bytes(bytes.data(), bytes.size()), sheet);
      listing.sheets = nb::cast<Strings>(sheets_and_cells[0]);
      if (!sheets_and_cells[1].is_none()) cells = import_stream(sheets_and_cells[1]);
    });
    if (cells) listing.cells = unwrap<InputError>(cells->ToRecordBatches(), path);
    return listing;
  };
  return hooks;
}

}  // namespace stoker::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_native, module) { stoker::python::bind_module(module); }
