// The doctor and the tuner.

#include "bindings.h"
#include "services.h"
#include "stoker/cli/findings_text.h"
#include "stoker/report/report.h"
#include "stoker/tuning/commands.h"
#include "stoker/tuning/findings_json.h"

namespace stoker::python {
namespace {

/// Gives the findings as JSON and as text.
template <auto kCommand, auto kJson, auto kText>
nb::tuple run_trials(const JobOptions& options, const nb::dict& texts, nb::handle host,
                     const Threaded<Predictor>* loaded) {
  const auto trials = parse_options(texts, tuning::tune_option_groups());
  const auto findings = Services(host).run(loaded, [&](const JobContext& context) {
    auto found = kCommand(options, trials, context);
    report::write_report(options, found);
    return found;
  });
  return nb::make_tuple(kJson(findings), kText(findings));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("doctor",
             run_trials<tuning::diagnose_job, tuning::diagnosis_json, cli::diagnosis_text>,
             nb::arg("options"), nb::arg("texts"), nb::arg("host"), nb::arg("model").none());
  module.def("tune", run_trials<tuning::tune_job, tuning::tuning_json, cli::tuning_text>,
             nb::arg("options"), nb::arg("texts"), nb::arg("host"), nb::arg("model").none());
}

}  // namespace stoker::python
