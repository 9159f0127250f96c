// The doctor of Spark's event logs, and what stoker.spark.tune shares with the tuner.

#include <string>

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/cli/doctor_and_tune.h"
#include "stoker/cli/spark_log_text.h"
#include "stoker/cluster/spark_log/log_diagnosis.h"
#include "stoker/tuning/judging/race.h"

namespace stoker::python {
namespace {

nb::tuple judge_spark_log(const nb::dict& texts) {
  const std::string path =
      parse_options(texts, advice::doctor_option_groups()).spark_event_log.value_or("");
  Caller caller;
  advice::LogDiagnosis diagnosis;
  caller.wait_for([&] { diagnosis = advice::diagnose_log(path, caller.cancellation()); });
  return nb::make_tuple(to_python(advice::log_diagnosis_json(diagnosis)),
                        to_python(cli::log_diagnosis_text(diagnosis)));
}

double budget_seconds(const nb::dict& texts) {
  return parse_options(texts, advice::tune_option_groups()).budget.value_or(0);
}

nb::tuple gain_of_ratios(const nb::list& ratios) {
  advice::Entrant entrant;
  for (const nb::handle ratio : ratios) entrant.ratios.add(nb::cast<double>(ratio));
  const advice::Gain gain = entrant.ratios.gain();
  return nb::make_tuple(gain.factor, gain.least, gain.most, advice::is_proven(entrant, 1));
}

}  // namespace

void bind_spark_tuning(nb::module_& module) {
  module.def("judge_spark_log", judge_spark_log, nb::arg("texts"));
  module.def("budget_seconds", budget_seconds, nb::arg("texts"));
  module.def("gain_of", gain_of_ratios, nb::arg("ratios"));
}

}  // namespace stoker::python
