#include "stoker/job/opened_job.h"

#include <arrow/array/array_base.h>

#include "stoker/base/clock.h"
#include "stoker/base/sizes.h"
#include "stoker/job/output/part_folder.h"
#include "stoker/job/own_model.h"
#include "stoker/pipeline/output_schema.h"
#include "stoker/table/first_rows.h"
#include "stoker/table/partitions.h"

namespace stoker {
namespace {

/// The output's columns are settled before the job starts, so its first rows are run twice.
void learn_result_columns(LoadedModel& model, const InputTable& input, const JobOptions& settings) {
  constexpr int64_t kRowsAtATime = 64;
  constexpr int kMostReads = 64;
  if (input.files().empty()) {
    throw UsageError(
        "a pipe cannot be sampled for the model's results; give their types in --returns");
  }
  int reads = 0;
  for (size_t partition = 0; partition < input.partition_bytes().size(); ++partition) {
    const std::unique_ptr<RowSource> source = input.read(partition, 0);
    while (const std::optional<InputRows> rows = source->next(kRowsAtATime, kMiB)) {
      if (model.learn_from(rows->inputs.front().columns, settings) || ++reads == kMostReads) return;
    }
  }
}

}  // namespace

OpenedJob::OpenedJob(const JobOptions& asked, const JobMeans& means)
    : model(means.model), storage(means.storage) {
  const Stopwatch loading;
  const Hooks& hooks = means.hooks;
  const Notify& notify = means.notify;
  if (!model) check_model_options(asked, hooks);
  // Only a user's own model can say what it reads, so that kind is loaded ahead of the input.
  if (!model && OwnModel::is_meant(asked)) model = &loaded_here.emplace(asked, hooks, notify);
  settings = model ? model->for_reading(asked) : asked;
  const auto takes_images = [&] {
    if (!model) model = &loaded_here.emplace(settings, hooks, notify);
    return model->takes_images();
  };
  const Stopwatch opening;
  const auto open_input = [&](const JobOptions& reading) {
    return open_input_table({reading, {{reading, "", takes_images}}}, input_storage, notify,
                            means.cancellation, hooks.tables);
  };
  input = open_input(settings);
  // A folder keeps the division that it was begun with.
  if (input->changed_rules().contains(kWideTableRule) && !settings.overwrite &&
      was_begun_without(kWideTableRule, settings.output, *storage)) {
    int64_t bytes = 0;
    for (const InputFile& file : input->files()) bytes += file.size;
    JobOptions as_begun = settings;
    as_begun.max_partition_bytes = default_partition_bytes(bytes, /*columns=*/0);
    input = open_input(as_begun);
  }
  if (settings.limit) input = take_first_rows(std::move(input), *settings.limit);
  input_seconds = opening.seconds();
  if (input->lists_images() && !takes_images() && !settings.columns) {
    throw UsageError("the input is images, such as {}, but --model {} takes text",
                     input->files().front().path, settings.model);
  }
  check_side_files(settings, *input, means.side_files);

  const auto schema_for = [&](const Task& task) {
    return make_output_schema(*input->carried_schema(), task, settings.prefix);
  };
  if (!model) model = &loaded_here.emplace(settings, hooks, notify, schema_for);
  stats = model->initial_stats(settings);
  settle_columns(stats.settings, input->columns(0));
  stats.passed_over = input->passed_over();
  if (input->lists_images()) stats.settings.input_format = InputFormat::kImage;
  if (model->needs_sample()) learn_result_columns(*model, *input, stats.settings);
  output_schema = schema_for(*model->task(stats.settings));
  stats.settings.partitions = static_cast<int>(input->partition_bytes().size());
  stats.load_seconds = loading.seconds();
}

}  // namespace stoker
