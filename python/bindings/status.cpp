#include "stoker/job/status/status.h"

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/cli/status_text.h"

namespace stoker::python {
namespace {

nb::tuple status_of_output(const JobOptions& options, nb::handle host) {
  const OutputStatus status = Services(host).run(
      nullptr, [&](const JobContext& context) { return output_status(options, context); });
  return nb::make_tuple(status_json(status), cli::status_text(status));
}

}  // namespace

void bind_status(nb::module_& module) {
  module.def("status", status_of_output, nb::arg("options"), nb::arg("host"));
}

}  // namespace stoker::python
