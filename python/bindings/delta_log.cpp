// The hooks of delta_log.h, through python/stoker/_delta_log.py.

#include "stoker/table/delta/delta_log.h"

#include <functional>
#include <optional>
#include <string>

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>

#include "bindings.h"
#include "interpreter.h"
#include "stoker/base/arrow_status.h"
#include "stoker/base/error.h"
#include "stoker/table/storage/object_storage.h"

namespace stoker::python {
namespace {

/// Runs `use(module, log)` with the GIL, where `log` is the folder's `DeltaLog`.
void with_delta_log(const WithGil& with_gil, const std::string& folder,
                    const std::function<void(nb::handle module, nb::handle log)>& use) {
  std::optional<std::string> refusal;
  try {
    const auto options = delta_storage_options(folder);
    with_gil([&] {
      try {
        const nb::module_ module = nb::module_::import_("stoker._delta_log");
        use(module, module.attr("DeltaLog")(folder, options));
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C.
        refusal = from_python(nb::str(error.value()));
      }
    });
  } catch (const InputError& error) {
    refusal = error.what();
  }
  if (refusal) throw OutputError("{}", *refusal);
}

nb::object python_layout(nb::handle module, const DeltaLayout& layout) {
  const auto bytes =
      unwrap<OutputError>(arrow::ipc::SerializeSchema(*layout.schema), "cannot describe the table");
  const nb::object buffer =
      nb::module_::import_("pyarrow").attr("py_buffer")(nb::bytes(bytes->data(), bytes->size()));
  return module.attr("Layout")(nb::module_::import_("pyarrow.ipc").attr("read_schema")(buffer),
                               layout.partition_by, layout.replaces_all);
}

DeltaSnapshot snapshot_from(nb::handle read) {
  DeltaSnapshot snapshot{.version = nb::cast<int64_t>(read.attr("version")),
                         .generation = nb::cast<int64_t>(read.attr("generation"))};
  for (const nb::handle file : read.attr("files")) {
    snapshot.files.push_back({.path = from_python(file.attr("path")),
                              .size = nb::cast<int64_t>(file.attr("size")),
                              .rows = nb::cast<int64_t>(file.attr("rows"))});
  }
  return snapshot;
}

/// Calls `check` or `commit`, and says whether the table was still at `read_version`.
bool offer_commit(const WithGil& with_gil, const char* method, const std::string& folder,
                  const DeltaCommit& commit) {
  bool is_current = false;
  with_delta_log(with_gil, folder, [&](nb::handle module, nb::handle log) {
    nb::list added;
    for (const DeltaFile& file : commit.added) {
      added.append(module.attr("File")(file.path, file.size, file.rows, file.partition_values));
    }
    is_current = nb::cast<bool>(log.attr(method)(python_layout(module, commit.layout),
                                                 commit.read_version, commit.generation, added,
                                                 commit.removed, commit.removes_copies));
  });
  return is_current;
}

}  // namespace

DeltaLogHooks delta_log_hooks(const WithGil& with_gil) {
  DeltaLogHooks hooks;
  hooks.read = [=](const std::string& folder) {
    std::optional<DeltaSnapshot> snapshot;
    with_delta_log(with_gil, folder, [&](nb::handle /*module*/, nb::handle log) {
      const nb::object read = log.attr("read")();
      if (!read.is_none()) snapshot = snapshot_from(read);
    });
    return snapshot;
  };
  hooks.check = [=](const std::string& folder, const DeltaCommit& commit) {
    offer_commit(with_gil, "check", folder, commit);
  };
  hooks.commit = [=](const std::string& folder, const DeltaCommit& commit) {
    return offer_commit(with_gil, "commit", folder, commit);
  };
  return hooks;
}

}  // namespace stoker::python
