#include "stoker/job/job.h"

#include <algorithm>
#include <utility>

#include <arrow/type.h>

#include "stoker/base/clock.h"
#include "stoker/base/sizes.h"
#include "stoker/job/output/part_folder.h"
#include "stoker/job/telemetry/measured_run.h"
#include "stoker/job/update/update.h"
#include "stoker/options/option.h"
#include "stoker/pipeline/join.h"
#include "stoker/table/columns/template_inputs.h"
#include "stoker/table/input_table.h"
#include "stoker/table/partitions.h"
#include "stoker/task/make_task.h"

namespace stoker {
namespace {

std::unique_ptr<InputTable> open_input(const Job& job, ReadOptions reading,
                                       const JobContext& context, Update* update) {
  const auto open = [&] {
    return open_input_table(reading, job.input_storage, context.notify, context.cancellation,
                            context.hooks.tables,
                            update ? update->file_choice(job.input_storage) : FileChoice());
  };
  std::unique_ptr<InputTable> input = open();
  // A folder keeps the division that it was begun with.
  if (!update && input->changed_rules().contains(kWideTableRule) && !job.options.overwrite &&
      was_begun_without(kWideTableRule, job.options.output, *job.storage)) {
    int64_t bytes = 0;
    for (const InputFile& file : input->files()) bytes += file.size;
    reading.max_partition_bytes = default_partition_bytes(bytes, /*columns=*/0);
    input = open();
  }
  return reading.limit ? take_first_rows(std::move(input), *reading.limit) : std::move(input);
}

/// Refuses what it can of the tasks of the models that stoker runs, before their weights are
/// loaded.
void check_tasks(const Job& job, const OpenedModels& opened) {
  const std::vector<ModelOptions> models = applicable_options(job.options, opened);
  std::vector<Branch> branches;
  for (size_t index = 0; index < opened.size(); ++index) {
    const OpenedModel& model = *opened[index];
    if (model.external()) continue;
    naming_model(models[index].name, [&] { require_flags_of_task(model.model(), models[index]); });
    branches.push_back(
        {.task = model.make_task(model.resolve(models[index]), {}), .name = models[index].name});
  }
  make_output_schema(*job.input->carried_schema(), branches, job.options.prefix);
}

/// The output's columns are settled before the job starts, so its first rows are run twice.
void learn_result_columns(const Predictor& predictor, const InputTable& input,
                          const Settings& settings) {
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
      if (predictor.learn_from(*rows, settings) || ++reads == kMostReads) return;
    }
  }
}

}  // namespace

ReadOptions read_options(const InputOptions& input, std::span<const ModelOptions> models,
                         const std::function<bool(size_t model)>& takes_images) {
  ReadOptions options{input, {}};
  for (size_t index = 0; index < models.size(); ++index) {
    const ModelOptions& model = models[index];
    ColumnRequest request{static_cast<const ColumnOptions&>(model), model.name,
                          [=] { return takes_images(index); },
                          naming_model(model.name, [&] { return template_inputs(model); })};
    if (model.column && !model.inherited.contains("column") && !uses_column_flag(model)) {
      throw UsageError("{}", request.named("--column is what {text} stands for in --template, but "
                                           "this one names only other columns"));
    }
    if (!request.template_inputs.empty()) request.column.reset();
    options.requests.push_back(std::move(request));
  }
  return options;
}

Job::Job(JobOptions asked, const JobContext& context, Update* update)
    : options(std::move(asked)), predictor(context.predictor), storage(context.storage) {
  const Stopwatch loading;
  const std::vector<ModelOptions> models = applicable_options(options);
  // The table keeps the function that opens them, though it asks only while it is being opened.
  const auto opened =
      std::make_shared<OpenedModels>(predictor ? predictor->models() : OpenedModels(models.size()));
  const auto open_model = [this, models, opened,
                           &hooks = context.hooks](size_t index) -> const Model& {
    std::shared_ptr<const OpenedModel>& model = opened->at(index);
    if (!model) model = std::make_shared<OpenedModel>(models[index], options, hooks);
    return model->model();
  };
  const auto takes_images = [=](size_t index) { return open_model(index).image.has_value(); };
  for (const ModelOptions& model : models) {
    naming_model(model.name, [&] {
      if (names_function(model) && options.shard && !model.version)
        throw UsageError(
            "--shard needs --version, so that every shard is known to run the same code");
      if (!predictor) check_model_options(model, context.hooks);
    });
  }
  for (size_t index = 0; index < models.size(); ++index) {
    // Only these models can say what they read, so they are opened ahead of the input.
    const ModelOptions& model = models[index];
    if (is_external(model) || model.inherited.contains("pair_column") ||
        !naming_model(model.name, [&] { return template_inputs(model); }).empty())
      open_model(index);
  }

  const Stopwatch opening;
  const std::vector<ModelOptions> readers = applicable_options(options, *opened);
  input = open_input(*this, read_options(options, readers, takes_images), context, update);
  input_seconds = opening.seconds();
  for (size_t index = 0; input->lists_images() && index < models.size(); ++index) {
    if (takes_images(index) || readers[index].columns) continue;
    naming_model(models[index].name, [&] {
      throw UsageError("the input is images, such as {}, but --model {} takes text",
                       input->files().front().path, models[index].model);
    });
  }
  check_side_files(options, *input, context.side_files);

  if (!predictor) {
    for (size_t index = 0; index < models.size(); ++index) open_model(index);
    check_tasks(*this, *opened);
    predictor = &loaded_here.emplace(options, context.hooks, context.notify, *opened);
  }
  stats = stats_for(*predictor, options);
  if (update) update->expect_stored_results(*predictor, stats.settings);
  const bool has_rows = !update || update->reads_files();
  if (predictor->needs_sample() && has_rows)
    learn_result_columns(*predictor, *input, stats.settings);
  run_options = predictor->plan_run(stats.settings, *input->carried_schema(), options.prefix);
  for (const Branch& branch : run_options.branches) {
    if (has_rows || !branch.task->result_fields().empty()) continue;
    throw UsageError(
        "{}the input has no file to sample for its results; give their types in --returns",
        model_prefix(branch.name));
  }
  stats.load_seconds = loading.seconds();
}

JobStats Job::stats_for(const Predictor& runner, const JobOptions& changed) const {
  JobStats run = initial_stats(runner, changed);
  for (size_t index = 0; index < run.settings.models.size(); ++index)
    run.settings.models[index].columns = input->columns(index);
  run.settings.lists_images = input->lists_images();
  run.passed_over = input->passed_over();
  run.partitions = static_cast<int>(input->partition_bytes().size());
  run.load_seconds = stats.load_seconds;
  return run;
}

JobDefinition Job::definition() const {
  JobDefinition job{options, {}, *input, run_options.output_schema, input_storage};
  for (const auto& model : predictor->models()) {
    const size_t index = job.models.size();
    job.models.push_back(
        {stats.settings.models[index], model->model(), model->version(),
         static_cast<int>(run_options.branches[index].task->result_fields().size())});
  }
  return job;
}

}  // namespace stoker
