#pragma once

// `doctor` and `tune` learn of a job and of time only through a
// TrialRunner, so a simulated one tests all their decisions.

#include <limits>
#include <optional>
#include <string>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

/// What is known of a job without timing it.
struct JobFacts {
  JobOptions given;
  JobOptions in_force;

  /// As in force if no tunable option, nor `--memory-limit`, had been given.
  JobOptions by_default;

  BackendInfo backend;
  InputProfile input;
  int cores = 1;  ///< That the process may use, whatever `--threads` says.
  bool has_unused_gpu = false;
  bool carries_other_columns = false;  ///< Than those that the model reads.

  /// What a trial takes first if it changes how the input is opened.
  double input_open_seconds = 0;

  /// What `stoker run` takes before its first row.
  double load_seconds = 0;

  /// If not, the model takes columns, and `--batch-tokens` has no effect.
  bool has_tokens() const { return input.tokens_per_row > 0; }
};

struct TrialPlan {
  TrialKind kind = TrialKind::kJob;
  Changes changes = {};
  int round = 0;  ///< Decides where in the input it begins.

  /// How many rows to run. The model alone repeats the recorded rows until `most_seconds` have
  /// passed, and then finishes them.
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

  /// As Backend::measure_peak.
  virtual std::optional<double> measure_peak() = 0;
};

}  // namespace stoker::tuning
