// The doctor of Spark's event logs, and what stoker.spark.tune shares with the tuner.

#include <string>

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/cli/spark_log_text.h"
#include "stoker/cluster/spark_log/log_diagnosis.h"
#include "stoker/tuning/analysis/comparison.h"
#include "stoker/tuning/commands.h"

namespace stoker::python {
namespace {

nb::tuple diagnose_spark_log(const nb::dict& texts) {
  const std::string path =
      parse_options(texts, tuning::doctor_option_groups()).spark_event_log.value_or("");
  Caller caller;
  cluster::LogDiagnosis diagnosis;
  caller.wait_for([&] { diagnosis = cluster::diagnose_log(path, caller.cancellation()); });
  return nb::make_tuple(to_python(cluster::log_diagnosis_json(diagnosis)),
                        to_python(cli::log_diagnosis_text(diagnosis)));
}

double budget_seconds(const nb::dict& texts) {
  return parse_options(texts, tuning::tune_option_groups()).budget.value_or(0);
}

nb::tuple gain_of_ratios(const nb::list& ratios) {
  tuning::Candidate candidate;
  for (const nb::handle ratio : ratios) candidate.ratios.add(nb::cast<double>(ratio));
  const tuning::Gain gain = candidate.ratios.gain();
  return nb::make_tuple(gain.factor, gain.least, gain.most, tuning::is_proven(candidate, 1));
}

}  // namespace

void bind_spark_tuning(nb::module_& module) {
  module.def("diagnose_spark_log", diagnose_spark_log, nb::arg("texts"));
  module.def("budget_seconds", budget_seconds, nb::arg("texts"));
  module.def("gain_of", gain_of_ratios, nb::arg("ratios"));
}

}  // namespace stoker::python
