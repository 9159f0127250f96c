#pragma once

// `doctor` and `tune` learn of a job and of time only through a
// TrialRunner, so a simulated one tests all their decisions.

#include <algorithm>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

/// What is known of one of a job's models without timing it.
struct ModelFacts {
  JobOptions in_force;

  /// As in force if the job had been given no tunable option, nor `--memory-limit`.
  JobOptions by_default;

  BackendInfo backend;
  InputProfile input;
  bool has_work = true;  ///< False if every sampled row is null or unreadable to it.

  /// The options that it was given for itself, which a change to the job's does not reach.
  std::set<std::string> own_options;

  /// Static embeddings, which have one device, one precision and no GEMMs.
  bool is_static = false;

  bool refuses_int8 = false;

  const std::string& name() const { return in_force.name; }

  /// Whether stoker's own forward pass computes it.
  bool is_computed_natively() const {
    return !backend.is_external() && !in_force.trivial && !is_static;
  }

  /// If not, it takes columns, and `--batch-tokens` has no effect.
  bool has_tokens() const { return input.tokens_per_row > 0; }

  /// Whether a change to this option of the job's changes the model's too.
  bool follows(const std::string& option) const {
    return !own_options.contains(option) && (option != "batch_tokens" || has_tokens());
  }
};

/// What is known of a job without timing it.
struct JobFacts {
  JobOptions given;
  JobOptions in_force;  ///< For the options that the models share.
  std::vector<ModelFacts> models;
  InputProfile input;
  int cores = 1;  ///< That the process may use, whatever `--threads` says.
  bool has_unused_gpu = false;
  bool carries_other_columns = false;  ///< Than those that the models read.

  /// What a trial takes first if it changes how the input is opened.
  double input_open_seconds = 0;

  /// What `stoker run` takes before its first row.
  double load_seconds = 0;

  /// Those of the model that has the most.
  int lanes() const {
    int most = 1;
    for (const ModelFacts& model : models) most = std::max(most, model.backend.lanes);
    return most;
  }
};

struct TrialPlan {
  TrialKind kind = TrialKind::kJob;
  Changes changes = {};
  int round = 0;  ///< Decides where in the input it begins.

  /// How many rows to run. Each model alone repeats its recorded rows until its part of
  /// `most_seconds` has passed, and then finishes them.
  double rows = 0;
  double most_seconds = std::numeric_limits<double>::infinity();

  /// Whether to keep the job's batches and results. The other kinds of trial need those.
  bool records = false;
};

struct Measurement {
  JobStats stats = {};  ///< For the model alone, only the metrics' seconds, rows and tokens.

  /// How many rows of the input's mean cost each of the metrics' rows is worth.
  double row_weight = 1;

  CpuUse cpu = {};
  bool cut_short = false;
  std::string failure = {};
  std::optional<double> multiply_adds = {};  ///< In all, for the model alone.
};

class TrialRunner {
 public:
  virtual ~TrialRunner() = default;

  virtual const JobFacts& facts() const = 0;

  /// The time since the model was ready.
  virtual double seconds() const = 0;

  /// A failure is thrown if the plan has no changes, since `stoker run` would meet it too.
  virtual Measurement measure(const TrialPlan& plan) = 0;

  /// As Backend::measure_peak. Nothing if the models differ in their device or precision.
  virtual std::optional<double> measure_peak() = 0;
};

}  // namespace stoker::tuning
