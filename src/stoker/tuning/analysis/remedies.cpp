#include "stoker/tuning/analysis/remedies.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/telemetry/time_shares.h"
#include "stoker/tuning/analysis/search_space.h"

namespace stoker::tuning {
namespace {

/// Enough requests at once to hide an object store's latency.
constexpr int kPartitionsAtOnce = 16;

/// Cutting texts is offered if it saves this share of the tokens, and leaves this many.
constexpr double kLeastSavedTokens = 0.2;
constexpr int kLeastCutLength = 64;

bool is_native(const ModelFacts& model) { return !model.backend.is_external(); }

/// What a lower `--max-length` does to one model's input.
struct Cut {
  double saved_tokens = 0;  ///< For each row.
  double share_of_rows = 0;
};

Cut cut_at(int limit, const InputProfile& input) {
  const double row_limit = limit * input.sequences_per_row;
  double tokens = 0;
  double saved = 0;
  double rows = 0;
  for (const int length : input.row_tokens) {
    tokens += length;
    saved += std::max(length - row_limit, 0.0);
    rows += length > row_limit;
  }
  return {input.tokens_per_row * saved / tokens, rows / std::ssize(input.row_tokens)};
}

class Proposals {
 public:
  Proposals(const JobFacts& facts, double most_setup_seconds)
      : facts_(facts),
        given_(facts.given),
        may_reopen_(facts.input_open_seconds <= most_setup_seconds) {
    for (const ModelFacts& model : facts.models) steps_.in_force.push_back(model.in_force);
  }

  void undo_given_options(bool of_the_model) {
    const Changes all = to_defaults(facts_);
    if (all.size() > 1) add(all, "these are the defaults for this model and machine");
    for (const Change& change : all) {
      const Tunable& tunable = *std::ranges::find(kTunables, change.name, &Tunable::name);
      if (all.size() > 1 && tunable.is_the_models != of_the_model) continue;
      add({change},
          fmt::format("this is the default, and {} was given", *(given_.*tunable.member)));
    }
  }

  void lift_limits() {
    if (*facts_.in_force.threads < facts_.cores) {
      add({{"threads", int64_t{facts_.cores}}},
          fmt::format("the job uses {} of the {} cores", *facts_.in_force.threads, facts_.cores));
    }
    const std::optional<int64_t> usual_limit = facts_.models.front().by_default.memory_limit;
    if (facts_.in_force.memory_limit < usual_limit) {
      add({{"memory_limit", *usual_limit}}, "the limit given leaves little room to work ahead",
          "it takes more memory");
    }
  }

  void speed_up_model() {
    if (std::ranges::any_of(facts_.models, &ModelFacts::is_computed_natively)) load_differently();
    if (given_.engine == Engine::kTorch) {
      add_for(
          {"engine", "native"},
          [](const ModelFacts& model) { return model.in_force.engine == Engine::kTorch; },
          "stoker's own engine computes no padding");
    }
    add(steps_.more_lanes(), "more batches at once keep the device busier");
    add(steps_.scaled_batch(2), "larger batches spread the cost of each call");
    if (!std::ranges::all_of(facts_.models, is_native))
      add(steps_.scaled_batch(0.5), "smaller batches stay in the cache");
    cut_texts();
  }

  void open_more_partitions(bool for_storage) {
    const int wanted = for_storage ? kPartitionsAtOnce : *facts_.in_force.threads;
    Changes changes;
    if (for_storage && *facts_.in_force.workers < wanted) {
      changes.push_back({"workers", int64_t{wanted}});
    }
    if (may_reopen_ && std::ssize(facts_.input.partition_bytes) < wanted) {
      changes.push_back({"partitions", int64_t{4} * wanted});
    }
    add(combined(changes, {}), for_storage ? "with more partitions open, waits for storage overlap"
                                           : "one thread at a time reads or writes a partition");
  }

  void write_parts() {
    if (given_.output.empty() || !single_file_format(given_.output)) return;
    const std::string& file = given_.output;
    const std::string folder =
        file == kStandardStream ? "results" : file.substr(0, file.rfind('.'));
    add({{"output", folder + '/'}}, "one thread writes a single file, and many write parts",
        "the output becomes a folder of Parquet files");
  }

  void carry_less() {
    if (!may_reopen_ || !facts_.carries_other_columns) return;
    add({{"keep", std::vector<std::string>()}}, "columns that are not kept are not read or written",
        "the output loses the input's columns; name those that you need");
  }

  std::vector<Remedy> take() { return std::move(remedies_); }

 private:
  void add(Changes changes, std::string reason, std::string caveat = {}) {
    if (changes.empty() || std::ranges::count(remedies_, changes, &Remedy::changes) > 0) return;
    remedies_.push_back({std::move(changes), std::move(reason), std::move(caveat)});
  }

  /// Adds a change to a per-model option if it reaches a model that it `helps`, and names those.
  void add_for(const Change& change, const auto& helps, std::string reason,
               std::string caveat = {}) {
    std::vector<std::string> names;
    for (const ModelFacts& model : facts_.models) {
      if (model.follows(change.name) && std::invoke(helps, model)) names.push_back(model.name());
    }
    if (names.empty()) return;
    if (!given_.models.empty()) reason += ", for " + and_list(names);
    add({change}, std::move(reason), std::move(caveat));
  }

  void load_differently() {
    if (facts_.has_unused_gpu) add({{"device", "auto"}}, "a GPU is there, and is not used");
    if (given_.instruction_set != InstructionSet::kAuto) {
      add({{"instruction_set", "auto"}}, "the processor may have faster instructions");
    }
    if (given_.precision == Precision::kInt8) return;
    if (given_.precision != Precision::kAuto) {
      add_for({"precision", "auto"}, &ModelFacts::is_computed_natively,
              "it takes the device's fastest 16-bit form", "results differ slightly");
    }
    const bool rules_out_int8 = std::ranges::any_of(facts_.models, [](const ModelFacts& model) {
      return model.follows("precision") && is_native(model) &&
             (model.backend.device != "cpu" || model.refuses_int8);
    });
    if (!rules_out_int8 && given_.precision != Precision::kFp32) {
      add_for({"precision", "int8"}, &ModelFacts::is_computed_natively,
              "the processor multiplies more bytes at a time", "results differ");
    }
  }

  void cut_texts() {
    std::vector<const ModelFacts*> reached;
    double tokens = 0;
    double longest = 0;
    for (const ModelFacts& model : facts_.models) {
      const std::optional<int> own_limit = model.in_force.max_length;
      if (!own_limit || model.input.row_tokens.empty()) continue;
      tokens += model.input.tokens_per_row;
      if (!model.follows("max_length")) continue;
      reached.push_back(&model);
      if (is_native(model))
        longest = std::max(longest, std::min<double>(model.input.length_at(0.99), *own_limit));
    }
    const int limit = static_cast<int>(std::bit_ceil(static_cast<unsigned>(longest))) / 2;
    if (limit < kLeastCutLength) return;

    double saved = 0;
    std::vector<std::string> cuts;
    for (const ModelFacts* model : reached) {
      if (limit > *model->in_force.max_length) return;
      // In windows, a lower limit leaves as many tokens.
      if (model->in_force.window_overlap) return;
      const Cut cut = cut_at(limit, model->input);
      if (cut.share_of_rows == 0) continue;
      saved += cut.saved_tokens;
      cuts.push_back(fmt::format("{} of the rows{}{}", percent_text(cut.share_of_rows),
                                 model->name().empty() ? "" : " for ", model->name()));
    }
    if (saved < kLeastSavedTokens * tokens) return;
    add({{"max_length", int64_t{limit}}},
        fmt::format("it leaves out {} of the tokens", percent_text(saved / tokens)),
        fmt::format("it cuts {}, whose results change", and_list(cuts)));
  }

  const JobFacts& facts_;
  const JobOptions& given_;
  const bool may_reopen_;
  const Changes none_;
  Steps steps_{facts_, none_, {}};
  std::vector<Remedy> remedies_;
};

}  // namespace

std::string_view task_remedy(Stage stage) {
  constexpr PerStage<std::string_view> kRemedies{
      {"the rows arrive too slowly; run more tasks on each GPU, or go file to file with `run`",
       "tokenizing or decoding is too slow; give each task more cores",
       "the batches are handed over too slowly; raise `lanes`",
       "its batches keep a GPU busy too briefly; raise `batch_tokens` or `lanes`",
       "making the result columns is too slow; give each task more cores",
       "the results leave too slowly; run more tasks on each GPU, or go file to file with `run`"}};
  return kRemedies[stage];
}

bool waits_for_storage(const Metrics& metrics, Stage stage) {
  return metrics.stages[stage].storage_seconds > metrics.stages[stage].busy_seconds;
}

std::vector<Remedy> propose_remedies(const JobFacts& facts, const Verdict& verdict,
                                     const Metrics& metrics, double most_setup_seconds) {
  Proposals proposals(facts, most_setup_seconds);
  proposals.undo_given_options(verdict.bottleneck == Bottleneck::kModel);
  proposals.lift_limits();
  if (verdict.bottleneck == Bottleneck::kOutput) proposals.write_parts();
  if (verdict.stage == Stage::kRead || verdict.stage == Stage::kWrite) {
    proposals.open_more_partitions(waits_for_storage(metrics, verdict.stage));
    proposals.carry_less();
  } else if (waits_for_storage(metrics, verdict.stage)) {
    proposals.open_more_partitions(/*for_storage=*/true);  // Images are fetched by the workers.
  }
  if (verdict.bottleneck == Bottleneck::kModel || verdict.level_with == Bottleneck::kModel) {
    proposals.speed_up_model();
  }
  return proposals.take();
}

}  // namespace stoker::tuning
