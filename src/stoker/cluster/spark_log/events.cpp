#include "stoker/cluster/spark_log/events.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <initializer_list>
#include <new>

#include <fmt/core.h>

#include "stoker/cluster/spark_log/out_of_memory.h"
#include "stoker/cluster/spark_log/unlogged_executors.h"

namespace stoker::cluster {
namespace {

/// A query's plan nests two levels for each operator.
constexpr size_t kMostEventDepth = 16'384;

/// Spark drops events under load, so some queries never end in the log.
constexpr size_t kMostRunning = 1024;

// Far beyond any real log, and small enough that no sum or product overflows.
constexpr int64_t kMostLogged = int64_t{1} << 46;
constexpr int kMostStagePartitions = 1 << 30;

/// Only these are kept, since each stage of a stream repeats hundreds of others.
bool is_relevant_key(std::string_view key) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {kDatabricksClusterKey, kTaskCpusKey, kTaskGpusKey, kExecutorCoresKey, kExecutorGpusKey,
       kLegacyListsKey, "spark.hadoop.parquet.", "spark.master", "spark.executor.instances",
       "spark.executor.memory", "spark.worker.resource.gpu.amount", "spark.sql.execution.arrow.",
       "spark.sql.adaptive.coalescePartitions.enabled",
       "spark.databricks.optimizer.adaptive.enabled"});
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return key.starts_with(prefix); });
}

/// `amount`, if a task could ask for so many cores or GPUs.
double task_amount(double amount, double otherwise) {
  return amount >= 1.0 / kMostExecutorCores && amount <= kMostExecutorCores ? amount : otherwise;
}

/// What a task asks for without a resource profile.
TaskRequest default_request(const SparkConf& conf) {
  const auto amount = [&](std::string_view key, double otherwise) {
    return task_amount(number_in(conf_text(conf, key), 0.0), otherwise);
  };
  return {amount(kTaskCpusKey, 1), amount(kTaskGpusKey, 0)};
}

// A field that is missing, or of another type, reads as zero or empty.

int64_t logged_number(const LogValue& value, int64_t most = kMostLogged) {
  int64_t number = 0;
  return value.get(number) ? 0 : std::clamp<int64_t>(number, 0, most);
}

std::string_view logged_text(const LogValue& value) {
  std::string_view text;
  return value.get(text) ? std::string_view() : text;
}

double logged_amount(const LogValue& request, double otherwise) {
  double amount = 0;
  return request["Amount"].get(amount) ? otherwise : task_amount(amount, otherwise);
}

void add_properties(const LogValue& value, SparkConf& conf) {
  simdjson::dom::object properties;
  if (value.get(properties)) return;
  for (const auto [key, property] : properties) {
    std::string_view text;
    if (is_relevant_key(key) && !property.get(text)) {
      conf.insert_or_assign(std::string(key), std::string(text));
    }
  }
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// The names in a plan that are `embedding` or end in `_embedding`, and that `suffix` follows.
std::vector<std::string_view> embedding_names(std::string_view plan, std::string_view suffix) {
  constexpr std::string_view kName = "embedding";
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
  const std::string ending = fmt::format("{}{}", kName, suffix);
  std::vector<std::string_view> names;
  for (size_t at = plan.find(ending); at != plan.npos; at = plan.find(ending, at + 1)) {
    size_t start = at;
    while (start > 0 && is_in_name(plan[start - 1])) --start;
    if (start == at || plan[at - 1] == '_')
      names.push_back(plan.substr(start, at + kName.size() - start));
  }
  return names;
}

/// Adds those that the plan takes out of a UDF's result, as in `stoker_1f#6.embedding AS`.
void add_unpacked_embeddings(std::string_view plan, std::set<std::string>& columns) {
  for (const std::string_view name : embedding_names(plan, " AS ")) {
    const std::string_view before = plan.substr(0, name.data() - plan.data());
    const std::string_view owner = before.substr(before.find_last_of(" [(") + 1);
    if (owner.ends_with('.') && (owner.starts_with("stoker_") || owner.starts_with("pythonUDF")))
      columns.emplace(name);
  }
}

/// Adds those that `add_results(id#0, text#1)#2, [id#3, text#4, embedding#5]` gives and was not
/// given. Spark cuts the second list short for a wide table.
void add_appended_embeddings(std::string_view plan, std::set<std::string>& columns) {
  const size_t call = plan.find("MapInArrow add_results(");
  const size_t results = plan.find(")#", call);
  if (results == plan.npos) return;
  const auto listed = embedding_names(plan.substr(call, results - call), "#");
  const std::set<std::string_view> inputs(listed.begin(), listed.end());
  const std::string_view given = plan.substr(results, plan.find(']', results) - results);
  for (const auto name : embedding_names(given.ends_with(" more fields") ? plan : given, "#")) {
    if (!inputs.contains(name)) columns.emplace(name);
  }
}

std::pair<int64_t, int64_t> stage_key(const LogValue& value) {
  return {logged_number(value["Stage ID"]), logged_number(value["Stage Attempt ID"])};
}

/// What the task's Python operators counted. Photon's RDDs do not name their operators.
void add_python_metrics(const LogValue& info, LoggedTask& task, LoggedStage& stage) {
  simdjson::dom::array metrics;
  if (info["Accumulables"].get(metrics)) return;
  int64_t start = 0;
  int64_t imports = 0;
  for (const simdjson::dom::element metric : metrics) {
    const std::string_view name = logged_text(metric["Name"]);
    if (!name.ends_with(" Python workers")) continue;
    stage.runs_python = true;
    const int64_t value =
        std::clamp<int64_t>(number_in<int64_t>(logged_text(metric["Update"]), 0), 0, kMostLogged);
    if (name.starts_with("time to start")) start = value;
    if (name.starts_with("time to initialize")) imports = value;
  }
  // A reused process has no start, and counts its wait for the task as initializing.
  if (start > 0 && start + imports <= task.milliseconds() - task.overhead) {
    task.python_start = start + imports;
  }
}

}  // namespace

EventLogParser::EventLogParser() {
  if (parser_.allocate(1024, kMostEventDepth) != simdjson::SUCCESS) throw std::bad_alloc();
}

bool EventLogParser::add(std::string_view line) {
  const LogValue event = parser_.parse(line.data(), line.size(), /*realloc_if_needed=*/false);
  const std::string_view kind = logged_text(event["Event"]);
  if (kind == "SparkListenerTaskEnd") {
    end_task(event);
  } else if (kind == "SparkListenerTaskStart") {
    begin_task(event);
  } else if (kind == "SparkListenerStageSubmitted") {
    begin_stage(event);
  } else if (kind == "SparkListenerStageCompleted") {
    const size_t index = describe_stage(event["Stage Info"]);
    stage_notes_[index].completed = advance_clock(event["Stage Info"]["Completion Time"]);
  } else if (kind == "SparkListenerExecutorAdded") {
    add_executor(event);
  } else if (kind == "SparkListenerExecutorRemoved") {
    const auto found = executor_indices_.find(logged_text(event["Executor ID"]));
    if (found != executor_indices_.end()) {
      history_.executors[found->second].removed = advance_clock(event["Timestamp"]);
    }
  } else if (kind == "SparkListenerResourceProfileAdded") {
    add_profile(event);
  } else if (kind == "SparkListenerEnvironmentUpdate") {
    add_properties(event["Spark Properties"], conf_);
    has_environment_ = true;
    if (now_ == 0) is_in_gap_ = false;
  } else if (kind == "SparkListenerLogStart") {
    history_.spark_version = logged_text(event["Spark Version"]);
  } else if (kind == "DBCEventLoggingListenerMetadata") {
    history_.spark_version = logged_text(event["Spark Version"]);
    history_.is_databricks = true;
    if (int64_t context = 0; !event["Rollover Number"].error()) {
      if (event["SparkContext Id"].get(context)) context = 0;
      rollover_ = {logged_number(event["Rollover Number"]), context};
    }
  } else if (kind == "SparkListenerApplicationStart") {
    history_.application = logged_text(event["App Name"]);
  } else if (kind == "SparkListenerApplicationEnd") {
    history_.has_ended = true;
    advance_clock(event["Timestamp"]);
  } else if (kind.ends_with("SQLExecutionStart") || kind.ends_with("SQLAdaptiveExecutionUpdate")) {
    add_plan(logged_number(event["executionId"]), line);
  } else if (kind.ends_with("SQLExecutionEnd")) {
    running_queries_.erase(logged_number(event["executionId"]));
    advance_clock(event["time"]);
  }
  has_any_ |= !kind.empty();
  return !kind.empty();
}

void EventLogParser::skip_time() {
  cut_off_running_tasks();
  is_in_gap_ = true;
}

SparkHistory EventLogParser::finish() && {
  cut_off_running_tasks();
  const auto conf = shared_conf(conf_);
  history_.is_databricks |= conf_.contains(kDatabricksClusterKey);
  for (size_t index = 0; index < history_.stages.size(); ++index) {
    LoggedStage& stage = history_.stages[index];
    const StageNotes& notes = stage_notes_[index];
    if (!stage.conf) stage.conf = conf;
    stage.runs_stoker = notes.query.runs_stoker && stage.runs_python;
    stage.runs_shards = notes.query.runs_shards && stage.runs_python;
    stage.is_probe = notes.query.is_probe && stage.runs_python;
    stage.reads_coalesced_shuffle = notes.query.coalesces_shuffle && notes.reads_adaptively;
    if (stage.runs_stoker && notes.has_written)
      stage.written_embeddings.assign(notes.query.embeddings.begin(), notes.query.embeddings.end());
    stage.writes_plain_parquet = notes.query.writes_parquet;
    const auto profile = profiles_.find(notes.profile);
    stage.request = profile == profiles_.end() ? default_request(*stage.conf) : profile->second;
    stage.request.is_default = notes.profile == 0;
    for (LoggedTask& task : stage.tasks) {
      if (notes.reads_cache || stage.runs_shards)
        task.rows = 0;  // Spark counted batches, or shards.
      stage.start = std::min(stage.start, task.launched);
      stage.end = std::max(stage.end, task.finished);
    }
  }
  std::erase_if(history_.stages, [](const LoggedStage& stage) { return stage.tasks.empty(); });
  std::ranges::stable_sort(history_.stages, {}, &LoggedStage::start);
  complete_executors(conf_, now_, history_);
  return std::move(history_);
}

int64_t EventLogParser::advance_clock(const LogValue& timestamp) {
  const int64_t logged = logged_number(timestamp);
  if (logged == 0) return now_;
  if (std::exchange(is_in_gap_, false)) {
    if (now_ > 0) skipped_ = std::max(logged - now_, skipped_);
    resumed_ = std::max(logged - skipped_, now_);
  }
  const int64_t time = std::max(logged - skipped_, resumed_);
  now_ = std::max(now_, time);
  return time;
}

std::shared_ptr<const SparkConf> EventLogParser::shared_conf(const SparkConf& conf) {
  std::shared_ptr<const SparkConf>& shared = confs_[conf];
  if (!shared) shared = std::make_shared<const SparkConf>(conf);
  return shared;
}

/// Goes by the operators as they print. The functions are those of python/stoker/spark/.
void EventLogParser::add_plan(int64_t query_id, std::string_view line) {
  if (running_queries_.size() >= kMostRunning) running_queries_.erase(running_queries_.begin());
  Query& query = running_queries_[query_id];
  query.coalesces_shuffle =
      mentions(line, {"\"AQEShuffleRead coalesced", "\"CustomShuffleReader coalesced"});
  query.runs_shards = mentions(line, {"MapInArrow stoker_call("});
  query.is_probe = mentions(line, {"MapInArrow stoker_probe("});
  query.runs_stoker = query.runs_shards || query.is_probe ||
                      mentions(line, {"[stoker(", "[stoker_pandas(", "MapInArrow add_results("});
  if (!query.runs_stoker) return;
  add_unpacked_embeddings(line, query.embeddings);
  add_appended_embeddings(line, query.embeddings);
  query.writes_parquet |= mentions(line, {"Execute InsertIntoHadoopFsRelationCommand"}) &&
                          mentions(line, {", Parquet, "});
}

void EventLogParser::add_profile(const LogValue& event) {
  const int64_t id = logged_number(event["Resource Profile Id"]);
  const LogValue tasks = event["Task Resource Requests"];
  simdjson::dom::object executors;
  const bool has_own_executors =
      !event["Executor Resource Requests"].get(executors) && executors.size() > 0;
  profiles_[id] = {.cpus = logged_amount(tasks["cpus"], default_request(conf_).cpus),
                   .gpus = logged_amount(tasks["gpu"], 0),
                   .executor_profile = has_own_executors ? id : 0};
}

void EventLogParser::add_executor(const LogValue& event) {
  const LogValue info = event["Executor Info"];
  simdjson::dom::array addresses;
  const size_t gpus = info["Resources"]["gpu"]["addresses"].get(addresses) ? 0 : addresses.size();
  executor_indices_.insert_or_assign(std::string(logged_text(event["Executor ID"])),
                                     static_cast<int>(history_.executors.size()));
  history_.executors.push_back({
      .host = std::string(logged_text(info["Host"])),
      .cores = static_cast<int>(logged_number(info["Total Cores"], kMostExecutorCores)),
      .gpus = static_cast<int>(std::min<size_t>(gpus, kMostExecutorCores)),
      .profile = logged_number(info["Resource Profile Id"]),
      .added = advance_clock(event["Timestamp"]),
  });
}

int EventLogParser::executor_of(const LogValue& task_info) {
  const auto [found, is_new] =
      executor_indices_.try_emplace(std::string(logged_text(task_info["Executor ID"])),
                                    static_cast<int>(history_.executors.size()));
  if (is_new) {
    history_.executors.push_back(
        {.host = std::string(logged_text(task_info["Host"])), .added = resumed_});
  }
  return found->second;
}

size_t EventLogParser::stage_of(const LogValue& event) {
  const StageKey key = stage_key(event);
  const auto [found, is_new] = stage_indices_.try_emplace(key, history_.stages.size());
  if (is_new) {
    LoggedStage& stage = history_.stages.emplace_back();
    stage.id = key.first;
    stage.is_retry = key.second > 0;
    stage_notes_.emplace_back();
  }
  return found->second;
}

size_t EventLogParser::describe_stage(const LogValue& info) {
  const size_t index = stage_of(info);
  LoggedStage& stage = history_.stages[index];
  StageNotes& notes = stage_notes_[index];
  if (std::exchange(notes.is_described, true)) return index;
  stage.name = logged_text(info["Stage Name"]);
  stage.partitions = static_cast<int>(logged_number(info["Number of Tasks"], kMostStagePartitions));
  notes.profile = logged_number(info["Resource Profile Id"]);

  simdjson::dom::array parts;
  if (info["RDD Info"].get(parts)) return index;
  for (const simdjson::dom::element part : parts) {
    // JSON in a string: {"id":"7","name":"MapInArrow"}.
    std::string_view scope = logged_text(part["Scope"]);
    scope.remove_prefix(std::min(scope.find("\"name\""), scope.size()));
    stage.operators += std::hash<std::string_view>()(scope.substr(0, scope.find_first_of(",}")));
    notes.reads_cache |= mentions(scope, {"InMemoryTableScan"});
    notes.reads_adaptively |=
        mentions(scope, {"AQEShuffleRead", "CustomShuffleReader", "PhotonShuffleExchangeSource"});
    stage.groups_rows |=
        mentions(scope, {"GroupsIn", "AggregateInPandas", "WindowInPandas", "ArrowAggregatePython",
                         "ArrowWindowPython", "WithStateIn"});
    stage.runs_python |= stage.groups_rows || logged_text(part["Name"]) == "PythonRDD" ||
                         mentions(scope, {"EvalPython", "InArrow", "InPandas", "PhotonScalarUDF"});
  }
  return index;
}

void EventLogParser::begin_stage(const LogValue& event) {
  const LogValue properties = event["Properties"];
  const size_t index = describe_stage(event["Stage Info"]);
  LoggedStage& stage = history_.stages[index];
  SparkConf conf = conf_;
  add_properties(properties, conf);
  // The stages of SQL queries repeat the application's settings.
  if (!has_environment_) conf_.insert(conf.begin(), conf.end());
  stage.conf = shared_conf(conf);
  stage.is_streaming = !logged_text(properties["sql.streaming.queryId"]).empty();

  const auto query = running_queries_.find(
      number_in<int64_t>(logged_text(properties["spark.sql.execution.id"]), -1));
  if (query != running_queries_.end()) stage_notes_[index].query = query->second;
}

void EventLogParser::begin_task(const LogValue& event) {
  const LogValue info = event["Task Info"];
  if (logged_number(info["Launch Time"]) == 0) return;
  const int64_t launched = advance_clock(info["Launch Time"]);
  running_tasks_[logged_number(info["Task ID"])] = {
      stage_of(event), {.launched = launched, .executor = executor_of(info)}};
}

void EventLogParser::end_task(const LogValue& event) {
  const LogValue info = event["Task Info"];
  const LogValue metrics = event["Task Metrics"];
  const LogValue shuffle = metrics["Shuffle Read Metrics"];
  const std::string_view reason = logged_text(event["Task End Reason"]["Reason"]);
  if (reason != "Success") note_failure(event["Task End Reason"], stage_key(event).first);

  // A finished task is logged again when its executor takes its output with it.
  const int64_t launched = logged_number(info["Launch Time"]);
  if (launched == 0 || logged_number(info["Finish Time"]) < launched || reason == "Resubmitted") {
    return;
  }
  running_tasks_.erase(logged_number(info["Task ID"]));
  const int64_t finished = advance_clock(info["Finish Time"]);
  LoggedTask task{
      .launched = std::max(launched - skipped_, resumed_),
      .finished = finished,
      .rows = logged_number(metrics["Input Metrics"]["Records Read"]) +
              logged_number(shuffle["Total Records Read"]),
      .bytes = logged_number(metrics["Input Metrics"]["Bytes Read"]) +
               logged_number(shuffle["Local Bytes Read"]) +
               logged_number(shuffle["Remote Bytes Read"]),
      .jvm_time = logged_number(metrics["Executor CPU Time"], kMostLogged * 1000) / 1'000'000,
      .partition = static_cast<int>(logged_number(info["Index"], kMostStagePartitions)),
      .executor = executor_of(info),
      .outcome = reason == "Success" ? TaskOutcome::kSucceeded : TaskOutcome::kFailed,
  };
  if (launched - skipped_ < resumed_) task.outcome = TaskOutcome::kCutOff;
  if (const int64_t run = logged_number(metrics["Executor Run Time"]); run > 0) {
    task.overhead = std::max<int64_t>(task.milliseconds() - run, 0);
  }
  const size_t index = stage_of(event);
  stage_notes_[index].has_written |= logged_number(metrics["Output Metrics"]["Bytes Written"]) > 0;
  LoggedStage& stage = history_.stages[index];
  add_python_metrics(info, task, stage);
  stage.tasks.push_back(task);
}

/// Each ran until the log broke off, unless its stage or its executor had ended by then.
void EventLogParser::cut_off_running_tasks() {
  for (auto& [id, running] : running_tasks_) {
    auto& [stage, task] = running;
    task.finished = std::max(task.launched, std::min({now_, stage_notes_[stage].completed,
                                                      history_.executors[task.executor].removed}));
    history_.stages[stage].tasks.push_back(task);
  }
  running_tasks_.clear();
}

void EventLogParser::note_failure(const LogValue& reason, int64_t stage) {
  // A cluster manager that takes an executor back kills it just as the kernel would.
  if (bool by_application = true;
      !reason["Exit Caused By App"].get(by_application) && !by_application) {
    return;
  }
  const std::string message = fmt::format(
      "{}\n{}: {}\n{}", logged_text(reason["Full Stack Trace"]), logged_text(reason["Class Name"]),
      logged_text(reason["Description"]), logged_text(reason["Loss Reason"]));
  count_memory_loss(message, stage, history_);
}

}  // namespace stoker::cluster
