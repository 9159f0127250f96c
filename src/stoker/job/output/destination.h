#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/base/row_stream.h"
#include "stoker/model/model.h"
#include "stoker/predictor/model_version.h"
#include "stoker/predictor/settings.h"
#include "stoker/table/input_table.h"
#include "stoker/table/storage/stable_storage.h"

namespace stoker {

/// The work that is left of a job, as streams from the input's partitions to `--output`. Destroying
/// it before `complete` leaves only whole parts.
class Destination : public Streams {
 public:
  /// Rows that earlier runs committed, and that this run skips.
  virtual int64_t resumed_rows() const = 0;

  /// About the sum of `InputRows::stored_bytes` over the streams; 0 if unknown.
  virtual int64_t pending_bytes() const = 0;

  /// For a destination that only prepares: whether its streams must be run all the same.
  virtual bool writes_to_prepare() const { return false; }

  /// Called once every stream is closed: publishes the single file, or marks the folder complete if
  /// no other shard is missing. Returns whether the whole output is complete.
  virtual bool complete() = 0;
};

struct ModelDefinition {
  const ModelSettings& settings;
  const Model& model;
  const ModelVersion& version;
  int result_count = 0;  ///< Of the output's columns.
};

/// What a job computes. The references must outlive the destination.
struct JobDefinition {
  const JobOptions& options;
  std::vector<ModelDefinition> models;
  const InputTable& input;
  std::shared_ptr<arrow::Schema> output_schema;  ///< Of the batches that the sinks will be given.
  std::shared_ptr<StableStorage> input_storage;  ///< What `input` reads through.

  bool reads_images() const {
    return std::ranges::any_of(
        models, [](const ModelDefinition& each) { return each.model.image.has_value(); });
  }
};

/// Throws UsageError for an `--output` that no job could write, before the model is loaded.
void check_output_options(const JobOptions& options);

/// Throws UsageError if the input's files and the output overlap, and InputError if they are those
/// of an unfinished job.
void check_input_files(const JobDefinition& job, Storage& storage);

/// What a process does for a job.
enum class JobRole {
  kWhole,

  /// For a cluster's driver: it checks everything and settles what is to be done, so that no shard,
  /// however often it runs, has to decide or remove anything. With `--overwrite`, that may mean
  /// writing one part.
  kPrepare,

  kPreparedShard,
};

/// One file, or a folder of version 1. Throws OutputError or UsageError, having changed nothing, if
/// the output holds another job's results or overlaps the input.
std::unique_ptr<Destination> open_destination(const JobDefinition& job,
                                              std::shared_ptr<Storage> storage,
                                              const Notify& notify, JobRole role = JobRole::kWhole);

/// A folder of Parquet parts, of which this run writes those that its shard still lacks.
std::unique_ptr<Destination> open_folder_destination(const JobDefinition& job,
                                                     const std::shared_ptr<Storage>& storage,
                                                     const Notify& notify, JobRole role);

}  // namespace stoker
