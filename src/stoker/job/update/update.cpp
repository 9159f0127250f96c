#include "stoker/job/update/update.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include <arrow/type.h>

#include "stoker/base/number_text.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"
#include "stoker/job/output/digest.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/output/part_writer.h"
#include "stoker/job/update/adoption.h"
#include "stoker/job/update/delta_output.h"
#include "stoker/job/update/fitted_reading.h"
#include "stoker/job/update/update_destination.h"
#include "stoker/options/named_models.h"
#include "stoker/predictor/external_model.h"
#include "stoker/predictor/predictor.h"

namespace stoker {
namespace {

/// A store gives times in whole seconds. Until a file's second is over, it could be replaced by one
/// that no later run could tell from it.
void wait_out_second(const std::vector<SourceFile>& files, const std::vector<int>& read) {
  using std::chrono::system_clock;
  constexpr std::chrono::seconds kSecond(1);
  for (const int file : read) {
    const std::chrono::nanoseconds time(files[file].modified_ns);
    const auto age = system_clock::now().time_since_epoch() - time;
    if (time % kSecond == time.zero() && age > age.zero() && age < kSecond)
      std::this_thread::sleep_for(kSecond - age);
  }
}

std::string layout_of(const JobDefinition& job) {
  Digest layout;
  for (const int64_t bytes : job.input.partition_bytes()) layout.add(std::to_string(bytes));
  for (const auto& field : job.output_schema->fields()) layout.add(field->ToString());
  for (const std::string& rule : job.input.changed_rules()) layout.add(rule);
  return layout.hex();
}

void keep_files(FoundInput& found, const std::vector<size_t>& kept) {
  found.files = transformed(kept, [&](size_t file) { return std::move(found.files[file]); });
}

/// Stored results are found by their model's fingerprint, and any two lambdas have the same name.
void refuse_functions_alike(const TableDescription& table, const JobDefinition& job) {
  for (size_t model = 0; model < table.models.size(); ++model) {
    const size_t first = table.find_model(table.models[model]).value();
    if (first == model || !names_function(job.models[model].settings.options)) continue;
    throw UsageError(
        "the stored results of the functions '{}' and '{}' could not be told apart; give each its "
        "own --version",
        table.models[first].name, table.models[model].name);
  }
}

}  // namespace

bool is_updated_by_manifest(const JobOptions& options, Storage& storage) {
  if (options.output.empty() || single_file_format(options.output)) return false;
  if (options.incremental || options.output_format == FolderFormat::kDelta ||
      (options.partition_by && !options.partition_by->empty()))
    return true;
  const OutputListing listing = list_output(storage, options.output, Listed::kManifests);
  return listing.is_delta || (listing.has_generations() && !options.overwrite);
}

Update::Update(const JobOptions& options, std::shared_ptr<Storage> storage, const Hooks& hooks,
               const Notify& notify, JobRole role, UpdateHistory& history)
    : options_(options),
      storage_(std::move(storage)),
      hooks_(hooks),
      notify_(notify),
      // A shard that comes too late for its plan must not begin another, which it could not finish.
      role_(options.shard && role == JobRole::kWhole && history.last_plan.number > 0
                ? JobRole::kPreparedShard
                : role),
      history_(history),
      state_(list_output_state(options.output, options.output_format, *storage_,
                               hooks.tables.delta_log)),
      overwrites_(options.overwrite && role_ != JobRole::kPreparedShard) {
  for (const ModelOptions& model : models_of(options)) {
    if (options.incremental && names_function(model) && !model.version) {
      throw UsageError(
          "{}--incremental needs --version, so that every run is known to run the same code",
          model_prefix(model.name));
    }
  }
  commits_.emplace(state_.folder, state_.format, *storage_, hooks.tables.delta_log);
  if (!state_.listing.is_delta) refuse_foreign_files(state_.listing, state_.folder);
  try {
    read_state();
  } catch (const Superseded&) {
    throw;
  } catch (const OutputError&) {
    if (!overwrites_) throw;
    state_.base.reset();
    state_.pending.reset();
  }
  const std::optional<DeltaSnapshot>& snapshot = state_.snapshot;
  if (snapshot && !snapshot->files.empty() && !state_.base && !overwrites_ && !resumes_pending()) {
    throw OutputError(
        "the Delta table {} has rows that stoker has no record of; replace them with --overwrite, "
        "or choose another --output",
        state_.folder);
  }
  if (!overwrites_ && role_ != JobRole::kPreparedShard) note_others_changes(state_, notify_);
}

void Update::read_state() {
  read_manifests(state_, *storage_, notify_);
  const Manifest* unfinished = nullptr;
  if (state_.pending && !state_.pending->work) {
    unfinished = &*state_.pending;
  } else if (state_.base && state_.listing.latest().number > 0 &&
             state_.base->generation == state_.listing.latest() && !commits_->is_settled(state_)) {
    unfinished = &*state_.base;
  }
  if (unfinished) {
    commits_->commit(*unfinished);
  } else if (state_.base && state_.format == FolderFormat::kDelta &&
             (state_.snapshot ? state_.snapshot->generation : 0) < state_.base->generation.number) {
    // A greater manifest stopped its commit. The next one must find the log at its base.
    commit_to_delta_log(*state_.base, state_.listing, state_.folder, hooks_.tables.delta_log);
  } else {
    return;
  }
  state_ = list_output_state(state_.folder, state_.format, *storage_, hooks_.tables.delta_log);
  read_manifests(state_, *storage_, notify_);
  if (state_.pending && !state_.pending->work) throw Superseded(state_.folder);
}

/// As far as can be told before the models are loaded.
bool Update::resumes_pending() const {
  if (!state_.pending || history_.has_read_pipe) return false;
  const Manifest& plan = *state_.pending;
  if (plan.generation == history_.of_other_job || plan.table.flags != table_flags(options_) ||
      plan.table.models.size() != models_of(options_).size())
    return false;
  if (overwrites_) return plan.overwrites;
  if (!plan.overwrites || role_ == JobRole::kPreparedShard) return true;
  // An --overwrite that was stopped at once, or that would take the only copy of some rows, may
  // have been a mistake. Only the flag resumes it.
  return !state_.listing.parts_of(plan.generation).empty() &&
         !(state_.base && std::ranges::any_of(state_.base->files, &SourceFile::is_kept));
}

FileChoice Update::file_choice(const std::shared_ptr<StableStorage>& input_storage) {
  const bool has_table = options_.incremental && state_.base && !overwrites_;
  FileChoice choice = has_table ? allowing_emptied_input(*state_.base) : FileChoice();
  choice.choose = [this, input_storage](FoundInput& found, ReadOptions& reading) {
    choose_files(found, reading, *input_storage);
  };
  return choice;
}

void Update::choose_files(FoundInput& found, ReadOptions& reading, StableStorage& input_storage) {
  if (found.is_pipe && (options_.incremental || options_.shard)) {
    throw UsageError("{} needs files as --input; save the pipe's rows to one",
                     options_.incremental ? "--incremental" : "--shard");
  }
  history_.has_read_pipe = found.is_pipe;
  const std::vector<SourceFile> versions = describe_files(found, input_storage);
  const bool resumes = resumes_pending();
  overwrites_ |= resumes && state_.pending.value().overwrites;
  if (state_.base && !overwrites_ && state_.base->table.flags != table_flags(options_))
    refuse_different_job(state_.folder,
                         describe_changes(state_.base->table.flags, table_flags(options_)));
  if (state_.unindexed && !overwrites_) {
    const auto held = adopt_input(*state_.unindexed, found, versions, options_, input_storage,
                                  state_.base.value());
    if (held)
      keep_files(held_input_.emplace(found, divided_as(*state_.unindexed, reading)).first, *held);
  }

  std::optional<std::vector<size_t>> to_read =
      resumes ? files_to_join(found, versions) : std::nullopt;
  joins_ = to_read.has_value();
  if (!joins_ && role_ == JobRole::kPreparedShard) {
    if (state_.pending && resumes)
      throw InputError("the input of {} has changed while its shards ran; run the job again",
                       state_.folder);
    if (!state_.listing.has_generations() && !state_.base)
      throw OutputError("{} lacks the job's plan; it must be on storage that all nodes share",
                        state_.folder);
    if (!state_.base && !state_.pending)
      throw OutputError("another run has overwritten {} while its shards ran; run the job again",
                        state_.folder);
    to_read.emplace();
  }
  if (!to_read) to_read = files_to_plan(found, versions, input_storage);

  reads_files_ = !to_read->empty();
  const size_t all_files = joins_  ? state_.pending.value().files.size()
                           : plan_ ? plan_->manifest.files.size()
                                   : 0;
  const bool joins_stored_rows =
      !found.declared_schema && (!reads_files_ || all_files > to_read->size());
  // An input with no rows had whatever columns were asked for.
  if (base().table.schema && (!reads_files_ || base().rows() > 0))
    fit_to_table(base().table, joins_stored_rows, reading);
  keep_files(found, *to_read);
  if (options_.partition_by && !options_.partition_by->empty())
    avoid_small_partitions(found, reading);
}

std::optional<std::vector<size_t>> Update::files_to_join(const FoundInput& found,
                                                         const std::vector<SourceFile>& versions) {
  const Manifest& plan = state_.pending.value();
  const FileComparison comparison = compare_files(plan, found, versions, options_, *storage_);
  const InputChanges& changes = comparison.changes;
  const bool is_shard = role_ == JobRole::kPreparedShard;
  if (changes.any() && !options_.incremental && !is_shard) {
    if (!options_.overwrite && !state_.listing.parts_of(plan.generation).empty())
      refuse_without_incremental(state_.folder, describe_changes(changes));
    if (!options_.overwrite || options_.shard.value_or(Shard()).count == 1) return std::nullopt;
  }
  const Work& work = plan.work.value();
  const auto is_lost = [&](const StoredPart& part) {
    return state_.lost_parts.contains(part.path) && !state_.altered_parts.contains(part.path);
  };
  const auto is_gone = [&](const StoredPart& part) {
    return state_.lost_parts.contains(part.path);
  };
  const auto is_altered = [&](const std::string& path) {
    return state_.altered_parts.contains(path);
  };
  // Once a part that it replaces has been compacted, its version needs every part that it keeps.
  const bool lacks_parts =
      std::ranges::any_of(work.carried, is_gone) ||
      (std::ranges::any_of(plan.replaced, is_altered) && std::ranges::any_of(plan.parts, is_gone));
  if (!options_.overwrite && !is_shard) check_unfinished_files(comparison);
  if (plan.generation == history_.unjoinable || lacks_parts ||
      (work.drops_files && options_.missing_files != MissingFiles::kDrop))
    return std::nullopt;

  std::vector<size_t> to_read;
  for (const int file : work.files) {
    const FileComparison::Stored& stored = comparison.stored[file];
    if (!stored.found || stored.is_changed) return std::nullopt;
    to_read.push_back(*stored.found);
  }
  leaves_changes_ =
      options_.incremental && !is_shard &&
      (changes.any() || changes.retried.files > 0 || std::ranges::any_of(plan.parts, is_lost) ||
       std::ranges::any_of(comparison.stored, &FileComparison::Stored::is_dropped));
  changes_ = compare_files(base(), found, versions, options_, *storage_).changes;
  return to_read;
}

/// The rows of such a file may be in the plan's parts, but nothing says whether all of them are.
void Update::check_unfinished_files(const FileComparison& comparison) const {
  const Manifest& plan = state_.pending.value();
  if (comparison.changes.drops_missing || state_.listing.parts_of(plan.generation).empty()) return;
  const std::vector<int>& files = plan.work.value().files;
  const auto has_gone = [&](int file) { return !comparison.stored[file].found; };
  const auto first = std::ranges::find_if(files, has_gone);
  if (first == files.end()) return;
  const std::string message = fmt::format(
      "the last run into {} did not finish, and the input has since lost {} of those it was "
      "reading, such as {}",
      state_.folder, count_of(std::ranges::count_if(files, has_gone), "file"),
      printable(plan.files[*first].path()));
  if (!options_.missing_files)
    throw InputError(
        "{}; restore them, or give --missing-files to go on without that run's rows of them",
        message);
  notify_(message +
          "; that run's rows of them cannot be kept, so restore them to have them scored");
}

std::vector<size_t> Update::files_to_plan(const FoundInput& found,
                                          const std::vector<SourceFile>& versions,
                                          StableStorage& input_storage) {
  const size_t models = models_of(options_).size();
  // Every shard may have --overwrite, and one may begin when the others have already done it all.
  const std::optional<Manifest>& last = state_.base;
  if (overwrites_ && last && last->overwrites && !state_.pending &&
      last->generation != history_.of_other_job &&
      (options_.shard.value_or(Shard()).count > 1 ||
       (history_.last_plan.number > 0 && last->generation > history_.last_plan)) &&
      last->table.flags == table_flags(options_) && last->table.models.size() == models) {
    presumes_overwritten_ =
        !compare_files(*last, found, versions, options_, input_storage).changes.any();
    overwrites_ = !presumes_overwritten_;
  }

  const bool has_base = &base() != &nothing_;
  const FileComparison comparison = compare_files(base(), found, versions, options_, input_storage);
  changes_ = comparison.changes;
  if (has_base && !options_.incremental && changes_.any())
    refuse_without_incremental(state_.folder, describe_changes(changes_));
  if (changes_.refusal) throw InputError("{}", *changes_.refusal);

  const bool reads_all = has_base && (state_.unindexed || models > base().table.models.size());
  FilePlan& plan = plan_.emplace(plan_files(state_, base(), comparison, versions, reads_all));
  const std::vector<int>& numbers = plan.manifest.work.value().files;
  wait_out_second(plan.manifest.files, numbers);
  for (size_t index = 0; index < numbers.size() && !found.is_pipe && !found.declared_schema;
       ++index) {
    if (is_sampled(index, numbers.size()))
      plan.manifest.files[numbers[index]].sample =
          sample_of(found.files[plan.to_read[index]].file, input_storage);
  }
  return plan.to_read;
}

void Update::expect_stored_results(const Predictor& predictor, const Settings& settings) const {
  const TableDescription& table = base().table;
  for (size_t index = 0; table.schema && index < settings.models.size(); ++index) {
    const OpenedModel& model = *predictor.models()[index];
    if (!model.needs_sample()) continue;
    const ModelDefinition definition{settings.models[index], model.model(), model.version()};
    if (const auto stored = table.find_model({{}, model_fingerprint(definition, *storage_), {}}))
      model.external()->expect_results(table.result_fields_as(*stored, ""));
  }
}

void Update::check_job(const TableDescription& table) {
  const auto misjudged = [&](Generation& note, const Generation& generation) {
    note = generation;
    throw Superseded(state_.folder);
  };
  if (const std::optional<Manifest>& plan = state_.pending) {
    const bool is_same = plan->table.fingerprint() == table.fingerprint();
    if (!is_same && resumes_pending()) misjudged(history_.of_other_job, plan->generation);
    if (!is_same && (history_.last_plan.number > 0 || role_ == JobRole::kPreparedShard)) {
      throw OutputError(
          "another run has begun a different job in {}; give each job its own --output",
          state_.folder);
    }
  }
  // With no version yet, what there is to lose is the work of an unfinished run.
  const Manifest* stored = state_.base ? &*state_.base : nullptr;
  if (!stored && state_.pending && !state_.listing.parts_of(state_.pending->generation).empty())
    stored = &*state_.pending;
  if (!stored || overwrites_) return;
  if (const std::optional<std::string> conflict = find_conflict(stored->table, table)) {
    if (presumes_overwritten_) misjudged(history_.of_other_job, stored->generation);
    refuse_different_job(state_.folder, *conflict);
  }
  if (!options_.incremental && table.models.size() > stored->table.models.size())
    refuse_without_incremental(state_.folder,
                               describe_changes(stored->table.fingerprint(), table.fingerprint()));
}

std::optional<Manifest> Update::make_plan(TableDescription table, const std::string& layout) {
  FilePlan& files = plan_.value();
  Manifest& plan = files.manifest;
  const bool has_base = &base() != &nothing_;
  if (has_base && !reads_files_) table.lists_images = base().table.lists_images;
  // Files' times are known to no one who can only write a row.
  Digest salt;
  for (const SourceFile& file : plan.files)
    salt.add(file.name).add(std::to_string(file.modified_ns));
  table.salt = has_base         ? base().table.salt
               : state_.pending ? state_.pending->table.salt
                                : salt.hex();
  plan.table = std::move(table);
  plan.overwrites = overwrites_;
  plan_parts(state_, base(), files, notify_);

  const OutputListing& listing = state_.listing;
  if (!overwrites_) plan.base = listing.committed();
  const bool is_settled =
      listing.latest() == listing.committed() && (listing.marked_complete || listing.is_delta);
  if (has_base && is_settled && !reads_files_ && !files.changes_files && plan.replaced.empty() &&
      plan.table.delta_input == base().table.delta_input)
    return std::nullopt;

  Work& work = plan.work.value();
  work.layout = layout;
  int64_t number =
      std::max(listing.latest().number, state_.snapshot ? state_.snapshot->generation : 0);
  for (const auto& [name, path, size] : listing.parts) {
    number = std::max(number, name.generation);
    if (!overwrites_ && name.generation > base().generation.number) work.donors.push_back(path);
  }
  if (overwrites_ && state_.pending && state_.pending->overwrites) {
    work.donors =
        transformed(listing.parts_of(state_.pending->generation), &ListedPart::relative_path);
    std::ranges::copy(state_.pending->work.value().donors, std::back_inserter(work.donors));
  }
  std::ranges::sort(work.donors);
  plan.generation.number = next_plan_number(number);
  return std::move(plan);
}

std::unique_ptr<Destination> Update::open(const JobDefinition& job) {
  check_input_files(job, *storage_);
  TableDescription table = describe_table(job, *storage_);
  refuse_functions_alike(table, job);
  check_job(table);
  table.partition_by = PartTarget(job, storage_, table, state_.format).table.partition_by;

  const std::string layout = layout_of(job);
  std::optional<Manifest> plan;
  if (joins_) {
    plan = std::move(state_.pending);
    if (plan.value().work.value().layout != layout) {
      history_.unjoinable = plan->generation;
      throw Superseded(state_.folder);
    }
    if (state_.format == FolderFormat::kDelta && role_ != JobRole::kPreparedShard)
      check_delta_commit(*plan, state_.folder, *storage_, hooks_.tables.delta_log);
  } else if (plan_) {
    plan = make_plan(std::move(table), layout);
    if (plan) commits_->propose(*plan);
    if (plan && &base() != &nothing_ && (changes_.any() || changes_.retried.files > 0))
      notify_(describe_changes(changes_));
  }
  if (!plan) return finished_destination(base().rows());
  history_.last_plan = plan->generation;

  const auto open_held_input =
      [this, job](const std::vector<size_t>& models) -> std::unique_ptr<InputTable> {
    if (!held_input_) return nullptr;
    auto [found, reading] = *held_input_;
    reading.requests =
        transformed(models, [&all = reading.requests](size_t model) { return all[model]; });
    static const Cancellation never;  // The thread's own is heeded.
    return open_found_table({reading, job.input_storage, [](std::string_view) {}, never, nullptr},
                            std::move(found), hooks_.tables);
  };
  return open_update_destination({job, storage_, state_, *commits_, notify_, open_held_input},
                                 std::move(*plan));
}

}  // namespace stoker
