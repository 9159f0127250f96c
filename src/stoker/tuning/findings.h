#pragma once

// What `doctor` and `tune` find, as plain data. Texts can hold the user's paths and column names.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/job/telemetry/stats.h"
#include "stoker/tuning/changes.h"

namespace stoker::tuning {

using stoker::name_of;

/// What a scan of the input says about it. Rows are those that `stoker run` would still have to
/// write: its shard's, less those that the output already has.
///
/// Each model has a profile of the columns that it reads. The whole job's has the least of their
/// shares of nulls and repeats, the most of their other shares, the sum of their tokens, and the
/// lengths of the text model that has the most.
struct InputProfile {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t median_file_bytes = 0;
  std::vector<int64_t> partition_bytes;

  bool is_images = false;     ///< Whether each row is an image to the model.
  int64_t resumed_rows = 0;   ///< Left out, since earlier runs wrote them.
  bool is_shard = false;      ///< Whether other shards' rows are left out.
  std::string output_remark;  ///< Why `run` would refuse the output or do nothing; often empty.

  double scanned_share = 1;  ///< Of the rows. If it is 1, the next three figures are counts.
  double rows = 0;
  double null_share = 0;
  double reused_share = 0;  ///< Repeats that the cache of results would still hold.

  // From a sample of the rows that were scanned.
  int64_t sampled_rows = 0;
  std::vector<int> row_tokens;   ///< In order, of the rows that have tokens.
  double sequences_per_row = 1;  ///< Of those rows.
  double tokens_per_row = 0;     ///< 0 if the model takes columns.
  double truncated_share = 0;
  double failed_share = 0;  ///< Rows that cannot be read or prepared.

  /// What rates count: "image" if each row is one that gets a result, as in JobStats, else "row".
  std::string_view noun() const {
    return is_images && null_share + failed_share == 0 ? "image" : "row";
  }

  /// The tokens of a sequence that this share of them do not exceed. There must be `row_tokens`.
  double length_at(double share) const {
    const auto last = static_cast<double>(row_tokens.size() - 1);
    return row_tokens[static_cast<size_t>(std::ceil(share * last))] / sequences_per_row;
  }
};

/// The processor's time during trials, in seconds summed over threads or cores.
struct CpuUse {
  double elapsed = 0;    ///< By the clock.
  double own = 0;        ///< Running this process.
  double waited = 0;     ///< Its threads were ready, and waited for a core.
  double others = 0;     ///< Running other processes, on the cores that this one may use.
  double stolen = 0;     ///< The hypervisor withheld those cores.
  double throttled = 0;  ///< A cgroup's quota held this process back.

  /// What other work kept from this process. Its threads also wait for each other, and other
  /// processes also use cores that it leaves idle, so neither figure tells this alone.
  double displaced() const { return std::min(waited, others); }
  double denied() const { return std::max(displaced(), throttled) + stolen; }

  /// Of the time that it wanted, which for a job that mostly sleeps is at least one core's.
  double denied_share() const {
    return denied() > 0 ? denied() / std::max(own + denied(), elapsed) : 0;
  }

  /// The kernel counts in hundredths of a second, so brief trials cannot tell.
  bool is_busy() const { return denied_share() >= 0.1 && denied() >= 0.05; }

  void add(const CpuUse& more) {
    elapsed += more.elapsed;
    own += more.own;
    waited += more.waited;
    others += more.others;
    stolen += more.stolen;
    throttled += more.throttled;
  }
};

enum class TrialKind {
  kJob,         ///< Every stage, as in `stoker run`.
  kTrivial,     ///< Every stage but the model.
  kModelAlone,  ///< The model, on batches that are held in memory.
};

/// One timed run over a sample.
struct Trial {
  TrialKind kind = TrialKind::kJob;
  Changes changes = {};  ///< To the settings that were given.
  int round = 0;         ///< The trials of one round begin at the same row.
  double seconds = 0;
  int64_t rows = 0;
  int64_t tokens = 0;

  /// In rows of the input's mean cost, so that trials on different rows compare.
  double rows_per_second = 0;

  bool cut_short = false;    ///< It was too slow to wait for, so its rate is only a lower bound.
  std::string failure = {};  ///< Why it has no rate; empty if it has one.
};

/// How many times as fast some settings ran as those that were given.
struct Gain {
  double factor = 1;
  double least = 1;  ///< The 99% confidence interval.
  double most = 1;
  int rounds = 0;
};

struct Remedy {
  Changes changes;
  std::string reason;
  std::string caveat = {};  ///< What it changes besides the speed; empty if nothing.
  Gain gain = {};
};

enum class Bottleneck { kInput, kModel, kOutput };

/// Something about the job that no flag's gain was measured for.
struct Note {
  std::string kind;  ///< A fixed word, for programs: "skew".
  std::string text;
};

/// What the doctor and the tuner both report.
struct Findings {
  std::string summary;           ///< The verdict or the outcome, in a sentence or two.
  double projected_seconds = 0;  ///< `input.rows` over the job's rate, or the tuned one.
  double load_seconds = 0;       ///< What `stoker run` takes before that.
  CpuUse cpu;                    ///< During the job's trials.
  std::vector<Note> notes;
  InputProfile input;
  JobStats job;  ///< Of the doctor's median trial of the job, or of one with the tuner's changes.
  std::vector<Trial> trials;
  double seconds = 0;  ///< Of the budget.
};

struct Diagnosis : Findings {
  Bottleneck bottleneck = Bottleneck::kModel;
  Stage stage = Stage::kModel;
  bool conclusive = false;  ///< False if the rates that decide it are within noise of each other.

  // In rows of the input's mean cost a second. The job is never faster than either of its halves.
  double job_rate = 0;
  double trivial_rate = 0;
  double model_rate = 0;

  /// Two of those rates are within noise of each other unless one is more than this many times the
  /// other.
  double noise_factor = 1;

  /// Multiply-adds a second, of the model alone and of the device at its best. Absent for a model
  /// that stoker does not run itself.
  std::optional<double> model_multiply_adds;
  std::optional<double> peak_multiply_adds;

  std::vector<Remedy> remedies;  ///< At most three. Those without a caveat come first.

  /// The model alone over the peak. Absent also on a busy machine, which slows the two unequally.
  std::optional<double> peak_share() const {
    if (!model_multiply_adds || !peak_multiply_adds || cpu.is_busy()) return std::nullopt;
    return std::min(*model_multiply_adds / *peak_multiply_adds, 1.0);
  }
};

struct Tuning : Findings {
  Changes changes;  ///< Empty unless they are faster beyond noise.
  Gain gain;

  // In rows of the input's mean cost a second. Their ratio is the gain.
  double given_rate = 0;
  double tuned_rate = 0;
};

/// As in the JSON: "input", "model_alone".
inline std::string_view name_of(Bottleneck bottleneck) {
  return std::array{"input", "model", "output"}.at(static_cast<size_t>(bottleneck));
}
inline std::string_view name_of(TrialKind kind) {
  return std::array{"job", "trivial", "model_alone"}.at(static_cast<size_t>(kind));
}

}  // namespace stoker::tuning
