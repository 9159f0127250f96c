#pragma once

// One round of a job whose output is a folder of version 2, or is to become one.

#include <memory>
#include <optional>

#include "stoker/job/update/commits.h"
#include "stoker/job/update/planning.h"
#include "stoker/predictor/hooks.h"

namespace stoker {

class Predictor;

/// Whether the job needs an Update: it is incremental, partitioned or Delta, or its output is.
bool is_updated_by_manifest(const JobOptions& options, Storage& storage);

/// What a job's rounds have found out. A round that throws Superseded is followed by another.
struct UpdateHistory {
  Generation last_plan = {};     ///< That a round has worked on.
  Generation unjoinable = {};    ///< A plan of this job that divides its rows in another way.
  Generation of_other_job = {};  ///< A plan, or with `--overwrite` a version.
  bool has_read_pipe = false;    ///< Its rows cannot be read again, so no round may follow.
};

/// The members are called in the order in which they stand. Any may throw Superseded.
class Update {
 public:
  /// Reads the output, and finishes the commit of a run that was killed in it. The arguments must
  /// outlive this, and this the destination.
  Update(const JobOptions& options, std::shared_ptr<Storage> storage, const Hooks& hooks,
         const Notify& notify, JobRole role, UpdateHistory& history);

  /// Leaves the files that are to be read. It throws for an input that needs a flag to go on.
  FileChoice file_choice(const std::shared_ptr<StableStorage>& input_storage);

  bool reads_files() const { return reads_files_; }

  /// Holds each function that has yet to show its results to those that it gave in earlier runs.
  void expect_stored_results(const Predictor& predictor, const Settings& settings) const;

  /// Proposes a plan, or joins one that an earlier run has proposed.
  std::unique_ptr<Destination> open(const JobDefinition& job);

  const InputChanges& changes() const { return changes_; }

  /// Whether it has joined a plan that was made before the input's latest changes.
  bool leaves_changes() const { return leaves_changes_; }

 private:
  const Manifest& base() const { return state_.base && !overwrites_ ? *state_.base : nothing_; }
  void read_state();
  void choose_files(FoundInput& found, ReadOptions& reading, StableStorage& input_storage);
  bool resumes_pending() const;
  std::optional<std::vector<size_t>> files_to_join(const FoundInput& found,
                                                   const std::vector<SourceFile>& versions);
  std::vector<size_t> files_to_plan(const FoundInput& found,
                                    const std::vector<SourceFile>& versions,
                                    StableStorage& input_storage);
  void check_unfinished_files(const FileComparison& comparison) const;
  void check_job(const TableDescription& table);
  std::optional<Manifest> make_plan(TableDescription table, const std::string& layout);

  const JobOptions& options_;
  std::shared_ptr<Storage> storage_;
  const Hooks& hooks_;
  const Notify& notify_;
  JobRole role_;
  UpdateHistory& history_;
  const Manifest nothing_;

  OutputState state_;
  std::optional<Commits> commits_;
  bool overwrites_;

  // What `choose_files` settles.
  bool joins_ = false;
  bool leaves_changes_ = false;
  bool presumes_overwritten_ = false;
  bool reads_files_ = false;
  std::optional<FilePlan> plan_;
  InputChanges changes_;
  std::optional<std::pair<FoundInput, ReadOptions>> held_input_;  ///< See OpenHeldInput.
};

}  // namespace stoker
