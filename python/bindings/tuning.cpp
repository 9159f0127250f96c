// The doctor and the tuner.

#include <memory>
#include <string>
#include <utility>

#include "bindings.h"
#include "services.h"
#include "stoker/cli/findings_text.h"
#include "stoker/report/report.h"
#include "stoker/tuning/commands.h"
#include "stoker/tuning/findings_json.h"

namespace stoker::python {
namespace {

/// The JSON and the text.
using Printed = std::pair<std::string, std::string>;

Printed diagnosed(const JobOptions& options, const tuning::TrialOptions& trials,
                  const JobContext& context) {
  const tuning::Diagnosis diagnosis = tuning::diagnose_job(options, trials, context);
  report::write_report(options, diagnosis);
  return {tuning::diagnosis_json(diagnosis), cli::diagnosis_text(diagnosis)};
}

Printed tuned(const JobOptions& options, const tuning::TrialOptions& trials,
              const JobContext& context) {
  const tuning::Tuning tuning = tuning::tune_job(options, trials, context);
  report::write_report(options, tuning);
  return {tuning::tuning_json(tuning), cli::tuning_text(tuning)};
}

template <auto kCommand>
nb::tuple run_trials(const JobOptions& options, const nb::dict& texts, nb::handle host,
                     const Threaded<Predictor>* loaded) {
  const auto trials = parse_options(texts, tuning::tune_option_groups());
  Services services(host);
  std::shared_ptr<Predictor> shared = loaded ? loaded->share() : nullptr;
  Printed printed;
  services.caller.wait_for([&] {
    const std::shared_ptr<Predictor> model = std::move(shared);
    printed = kCommand(options, trials, services.context(model.get()));
  });
  return nb::make_tuple(to_python(printed.first), to_python(printed.second));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("doctor", run_trials<diagnosed>, nb::arg("options"), nb::arg("texts"), nb::arg("host"),
             nb::arg("model").none());
  module.def("tune", run_trials<tuned>, nb::arg("options"), nb::arg("texts"), nb::arg("host"),
             nb::arg("model").none());
}

}  // namespace stoker::python
