#include "stoker/tuning/findings_json.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

namespace stoker::tuning {
namespace {

OrderedJson text_or_null(const std::string& text) {
  return text.empty() ? OrderedJson() : OrderedJson(text);
}

OrderedJson changes_json(const Changes& changes) {
  OrderedJson json = OrderedJson::object();
  for (const Change& change : changes) {
    const auto store = [&]<class T>(const T& value) {
      if constexpr (!std::is_same_v<T, std::monostate>) json[change.name] = value;
    };
    std::visit(store, change.value);
  }
  return json;
}

OrderedJson input_json(const InputProfile& input) {
  return {{"files", input.files},
          {"bytes", input.bytes},
          {"median_file_bytes", input.median_file_bytes},
          {"partitions", input.partition_bytes.size()},
          {"largest_partition_bytes", std::ranges::max(input.partition_bytes)},
          {"sampled_rows", input.sampled_rows},
          {"estimated_rows", std::llround(input.rows)},
          {"tokens_per_row", input.tokens_per_row},
          {"truncated_share", input.truncated_share},
          {"failed_share", input.failed_share},
          {"null_share", input.null_share},
          {"reused_share", input.reused_share},
          {"scanned_share", input.scanned_share},
          {"resumed_rows", input.resumed_rows},
          {"unit", input.noun()}};
}

OrderedJson cpu_json(const CpuUse& cpu) {
  return {{"busy", cpu.is_busy()},        {"denied_share", cpu.denied_share()},
          {"own_seconds", cpu.own},       {"displaced_seconds", cpu.displaced()},
          {"stolen_seconds", cpu.stolen}, {"throttled_seconds", cpu.throttled}};
}

OrderedJson trials_json(const std::vector<Trial>& trials) {
  OrderedJson json = OrderedJson::array();
  for (const Trial& trial : trials) {
    json.push_back({{"kind", name_of(trial.kind)},
                    {"round", trial.round},
                    {"settings", changes_json(trial.changes)},
                    {"rows", trial.rows},
                    {"seconds", trial.seconds},
                    {"rows_per_second", trial.rows_per_second},
                    {"cut_short", trial.cut_short},
                    {"failure", text_or_null(trial.failure)}});
  }
  return json;
}

OrderedJson gain_json(const Changes& changes, const Gain& gain) {
  return {{"flags", flags_text(changes)},
          {"settings", changes_json(changes)},
          {"gain", gain.factor},
          {"gain_range", {gain.least, gain.most}}};
}

/// Adds what both commands end with, and gives the text.
std::string finished(OrderedJson json, const Findings& findings) {
  const OrderedJson stats = OrderedJson::parse(stats_json(findings.job));
  json["projected_seconds"] = findings.projected_seconds;
  json["load_seconds"] = findings.load_seconds;
  json["cpu"] = cpu_json(findings.cpu);
  json["input"] = input_json(findings.input);
  json["stages"] = stats["stages"];
  if (findings.job.has_named_models()) json["models"] = stats["models"];
  json["trial_seconds"] = findings.job.metrics.seconds;
  json["gpus"] = stats["gpus"];
  json["processor"] = stats["processor"];
  json["settings_in_force"] = stats["settings"];
  json["trials"] = trials_json(findings.trials);
  json["seconds"] = findings.seconds;
  json["version"] = stats["version"];
  return indented_json(json);
}

}  // namespace

OrderedJson notes_json(const std::vector<Note>& notes) {
  OrderedJson json = OrderedJson::array();
  for (const Note& note : notes) json.push_back({{"kind", note.kind}, {"text", note.text}});
  return json;
}

std::string diagnosis_json(const Diagnosis& diagnosis) {
  OrderedJson remedies = OrderedJson::array();
  for (const Remedy& remedy : diagnosis.remedies) {
    remedies.push_back(gain_json(remedy.changes, remedy.gain));
    remedies.back().update({{"reason", remedy.reason}, {"caveat", text_or_null(remedy.caveat)}});
  }
  return finished({{"bottleneck", name_of(diagnosis.bottleneck)},
                   {"stage", name_of(diagnosis.stage)},
                   {"conclusive", diagnosis.conclusive},
                   {"summary", diagnosis.summary},
                   {"remedies", remedies},
                   {"notes", notes_json(diagnosis.notes)},
                   {"rows_per_second",
                    {{"job", diagnosis.job_rate},
                     {"trivial", diagnosis.trivial_rate},
                     {"model_alone", diagnosis.model_rate}}},
                   {"noise_factor", diagnosis.noise_factor},
                   {"multiply_adds_per_second",
                    {{"model_alone", value_or_null(diagnosis.model_multiply_adds)},
                     {"peak", value_or_null(diagnosis.peak_multiply_adds)}}}},
                  diagnosis);
}

std::string tuning_json(const Tuning& tuning) {
  OrderedJson json = gain_json(tuning.changes, tuning.gain);
  json["summary"] = tuning.summary;
  json["notes"] = notes_json(tuning.notes);
  json["rows_per_second"] = {{"given", tuning.given_rate}, {"tuned", tuning.tuned_rate}};
  return finished(std::move(json), tuning);
}

}  // namespace stoker::tuning
