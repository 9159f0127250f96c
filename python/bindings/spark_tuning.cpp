// The doctor of Spark's event logs, and the tuner's search and remedies for a cluster's jobs.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/base/error.h"
#include "stoker/cli/spark_log_text.h"
#include "stoker/cluster/spark_log/log_diagnosis.h"
#include "stoker/tuning/analysis/remedies.h"
#include "stoker/tuning/analysis/search.h"
#include "stoker/tuning/commands.h"

namespace stoker::python {
namespace {

nb::tuple diagnose_spark_log(const nb::dict& texts) {
  const std::string path =
      parse_options(texts, tuning::doctor_option_groups()).spark_event_log.value_or("");
  Caller caller;
  cluster::LogDiagnosis diagnosis;
  caller.wait_for([&] { diagnosis = cluster::diagnose_log(path, caller.cancellation()); });
  return nb::make_tuple(cluster::log_diagnosis_json(diagnosis), cli::log_diagnosis_text(diagnosis));
}

double budget_seconds(const nb::dict& texts) {
  return parse_options(texts, tuning::tune_option_groups()).budget.value_or(0);
}

/// Runs trials in Python, each on the same sample. A choice is any value that Python can compare,
/// and the search knows it by its place among those met so far.
class PythonTrialRunner final : public tuning::TrialRunner {
 public:
  PythonTrialRunner(nb::handle given, nb::handle measure, nb::handle clock)
      : measure_(measure), clock_(clock) {
    choices_.append(given);
  }

  const tuning::JobFacts& facts() const override { return facts_; }
  double seconds() const override { return nb::cast<double>(clock_()); }
  std::optional<double> measure_peak() override { return std::nullopt; }

  tuning::Measurement measure(const tuning::TrialPlan& plan) override {
    const nb::object timing = measure_(choice_of(plan.changes));
    tuning::Measurement measurement;
    measurement.stats.metrics.rows = nb::cast<int64_t>(timing.attr("rows"));
    measurement.stats.metrics.seconds = nb::cast<double>(timing.attr("seconds"));
    if (!timing.attr("failure").is_none()) measurement.failure = "failed";
    return measurement;
  }

  tuning::Changes changes_of(nb::handle choice) {
    size_t index = 0;
    while (index < choices_.size() && !choice.equal(choices_[index])) ++index;
    if (index == choices_.size()) choices_.append(choice);
    if (index == 0) return {};
    return {{"choice", static_cast<int64_t>(index)}};
  }

  nb::object choice_of(const tuning::Changes& changes) const {
    return choices_[changes.empty() ? 0 : std::get<int64_t>(changes.front().value)];
  }

  const nb::list& choices() const { return choices_; }

 private:
  tuning::JobFacts facts_;
  nb::handle measure_;
  nb::handle clock_;
  nb::list choices_;
};

nb::tuple search_choices(nb::handle given, nb::handle steps, nb::handle measure, nb::handle clock,
                         double budget, int most_rounds) {
  PythonTrialRunner runner(given, measure, clock);
  const double start = runner.seconds();
  runner.measure({});
  tuning::Trials trials(runner, budget, runner.seconds() - start, /*overrun=*/1);
  // A cluster's trials are long, so each choice is screened once, and must lead clearly.
  tuning::Search search(
      trials, {}, {.least_lead = 1.05, .screening_rounds = 1, .confirming_rounds = most_rounds});
  for (const nb::handle step : steps) {
    std::vector<tuning::Changes> neighbours;
    for (const nb::handle choice : step(runner.choice_of(search.best().changes))) {
      neighbours.push_back(runner.changes_of(choice));
    }
    search.step(neighbours);
  }
  nb::object proven = nb::none();
  if (search.confirm_best()) {
    const tuning::Gain gain = search.best().ratios.gain();
    proven = nb::make_tuple(gain.factor, gain.least, gain.most, gain.rounds);
  }
  return nb::make_tuple(runner.choices(), runner.choice_of(search.best().changes), proven);
}

nb::object task_remedy(nb::handle stage_name) {
  const auto* stage =
      std::ranges::find(kStages, from_python(stage_name), [](Stage each) { return name_of(each); });
  if (stage == kStages.end()) throw Error("there is no stage {}", from_python(stage_name));
  return to_python(tuning::task_remedy(*stage));
}

}  // namespace

void bind_spark_tuning(nb::module_& module) {
  module.def("diagnose_spark_log", diagnose_spark_log, nb::arg("texts"));
  module.def("budget_seconds", budget_seconds, nb::arg("texts"));
  module.def("search", search_choices, nb::arg("given"), nb::arg("steps"), nb::arg("measure"),
             nb::arg("clock"), nb::arg("budget"), nb::arg("most_rounds"));
  module.def("task_remedy", task_remedy, nb::arg("stage"));
}

}  // namespace stoker::python
