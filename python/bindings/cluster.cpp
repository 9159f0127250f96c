// What the Spark and Ray glue asks of the C++ core, beside loading and running a model.

#include <optional>
#include <string>

#include <arrow/type.h>

#include "arrow_capsules.h"
#include "bindings.h"
#include "interpreter.h"
#include "stoker/backend/devices.h"
#include "stoker/job/telemetry/side_files.h"
#include "stoker/predictor/opened_model.h"
#include "stoker/table/columns/column_names.h"

namespace stoker::python {
namespace {

nb::tuple visible_gpus() {
  const DeviceListing listing = [] {
    const WithoutGil released;
    return list_devices();
  }();
  nb::list gpus;
  for (const GpuListing& gpu : listing.gpus) gpus.append(nb::make_tuple(gpu.uuid, gpu.problem));
  return nb::make_tuple(gpus, listing.why_no_gpus);
}

nb::list names_on_path(nb::handle schema, nb::handle name) {
  const arrow::FieldVector columns = import_schema(schema)->fields();
  nb::list names;
  if (const std::optional<ColumnPath> path = find_column_path(columns, from_python(name))) {
    names.append(columns[path->column]->name());
    for (const std::string& field : path->fields) names.append(field);
  }
  return names;
}

nb::list external_models(const JobOptions& options) {
  nb::list names;
  for (const ModelOptions& model : applicable_options(options)) {
    if (is_external(model)) names.append(model.name);
  }
  return names;
}

void write_stats(const std::string& path, const std::string& json) {
  const WithoutGil released;
  write_side_file({"--stats", path}, json);
}

}  // namespace

void bind_cluster(nb::module_& module) {
  module.def("write_stats", write_stats, nb::arg("path"), nb::arg("text"));
  module.def("list_gpus", visible_gpus);
  module.def("external_models", external_models, nb::arg("options"));
  module.def("column_path", names_on_path, nb::arg("schema"), nb::arg("name"));
}

}  // namespace stoker::python
