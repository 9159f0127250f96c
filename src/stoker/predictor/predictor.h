#pragma once

#include <memory>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/pipeline/pipeline.h"
#include "stoker/predictor/opened_model.h"

namespace stoker {

using Backends = std::vector<std::shared_ptr<const Backend>>;

/// Models on their devices, with the one scheduler and the limits that they share. Any number of
/// runs, at once or in turn, use its threads, lanes and tokenizer caches. Safe to use from several
/// threads, but not after a fork.
///
/// The PredictorOptions that a member takes are those that it was loaded with, changed in any scope
/// but kModel.
class Predictor {
 public:
  /// Opens those of the job's models that `opened` lacks, and loads them all.
  Predictor(const PredictorOptions& options, const Hooks& hooks, const Notify& notify,
            OpenedModels opened = {});

  /// The models of `other`, which must outlive this, on other back ends and with threads of its
  /// own. It is for brief trials, so int8's agreement is taken over the runs of all that are made
  /// so.
  Predictor(const Predictor& other, const RuntimeOptions& runtime, Backends backends);

  ~Predictor();

  const OpenedModels& models() const { return models_; }
  const Backends& backends() const;

  /// One reading for each GPU that stoker's own engine uses.
  std::vector<DeviceReading> read_devices() const;

  /// Those of a run whose table is yet to say which columns are read. Throws UsageError for an
  /// option that does not apply.
  Settings resolve(const PredictorOptions& options, std::optional<ErrorBudget> max_errors) const;

  /// Whether some result columns depend on rows that their model has yet to see.
  bool needs_sample() const;

  /// Runs the first of these rows, a few at a time, until none do. False if more rows could help.
  bool learn_from(const InputRows& rows, const Settings& settings) const;

  /// The branches and the output's columns, for rows with these carried columns. Throws UsageError
  /// for a missing option or a clash of names.
  RunOptions plan_run(const Settings& settings, const arrow::Schema& carried,
                      const std::string& prefix) const;

  /// As `run_pipeline`.
  Metrics run(Streams& streams, const RunOptions& options, const Cancellation& cancellation) const;

 private:
  class TaskCache;
  void start(const RuntimeOptions& runtime, Backends backends);

  /// Runs a few rows through one model and drops the output. With `blames_rows`, rows that fail do
  /// not fail the run.
  void run_sample(int model, const Settings& settings, arrow::ArrayVector inputs,
                  bool blames_rows) const;

  OpenedModels models_;
  std::vector<std::shared_ptr<AgreementCheck>> agreements_;  ///< By model; null but for int8.
  bool pools_agreement_ = false;                             ///< If not, each run checks afresh.
  std::shared_ptr<TaskCache> tasks_;
  PipelineLimits limits_;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace stoker
