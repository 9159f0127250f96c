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

Printed diagnosed(const JobOptions& settings, const tuning::TrialOptions& trials,
                  const JobMeans& means) {
  const tuning::Diagnosis diagnosis = tuning::diagnose_job(settings, trials, means);
  report::write_report(settings, diagnosis);
  return {tuning::diagnosis_json(diagnosis), cli::diagnosis_text(diagnosis)};
}

Printed tuned(const JobOptions& settings, const tuning::TrialOptions& trials,
              const JobMeans& means) {
  const tuning::Tuning tuning = tuning::tune_job(settings, trials, means);
  report::write_report(settings, tuning);
  return {tuning::tuning_json(tuning), cli::tuning_text(tuning)};
}

template <auto kCommand>
nb::tuple run_trials(const JobOptions& settings, const nb::dict& texts, nb::handle host,
                     const Threaded<LoadedModel>* loaded) {
  const auto trials = parse_options(texts, tuning::tune_option_groups());
  Services services(host);
  std::shared_ptr<LoadedModel> shared = loaded ? loaded->share() : nullptr;
  Printed printed;
  services.caller.wait_for([&] {
    const std::shared_ptr<LoadedModel> model = std::move(shared);
    printed = kCommand(settings, trials,
                       {.hooks = services.hooks,
                        .cancellation = services.caller.cancellation(),
                        .notify = services.notify,
                        .model = model.get()});
  });
  return nb::make_tuple(to_python(printed.first), to_python(printed.second));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("doctor", run_trials<diagnosed>, nb::arg("settings"), nb::arg("texts"),
             nb::arg("host"), nb::arg("model").none());
  module.def("tune", run_trials<tuned>, nb::arg("settings"), nb::arg("texts"), nb::arg("host"),
             nb::arg("model").none());
}

}  // namespace stoker::python
