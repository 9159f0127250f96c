#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <simdjson.h>

#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

using LogValue = simdjson::simdjson_result<simdjson::dom::element>;

/// Databricks' header on each part of a log.
struct Rollover {
  int64_t number = 0;  ///< From 0.
  int64_t context = 0;
};

/// Folds a log's events into a history. Events of other kinds, such as vendors', are passed over.
class EventLogParser {
 public:
  EventLogParser();

  /// Returns false, and changes nothing, if the line is not an event. It must be followed by
  /// simdjson's padding.
  bool add(std::string_view line);

  bool has_any() const { return has_any_; }

  /// The header that was added since the last call, if any.
  std::optional<Rollover> take_rollover() { return std::exchange(rollover_, std::nullopt); }

  /// Events are missing here, so the time until the next one is not counted.
  void skip_time();

  SparkHistory finish() &&;

 private:
  using StageKey = std::pair<int64_t, int64_t>;  ///< Its id and its attempt.

  struct Query {
    bool coalesces_shuffle = false;
    bool runs_stoker = false;
    bool runs_shards = false;
    bool is_probe = false;
    std::set<std::string> embeddings;
    bool writes_parquet = false;
  };

  /// What is known of a stage only while the log is read.
  struct StageNotes {
    Query query;  ///< As it was planned when the stage began.
    bool is_described = false;
    bool reads_adaptively = false;
    bool reads_cache = false;
    bool has_written = false;
    int64_t profile = 0;
    int64_t completed = std::numeric_limits<int64_t>::max();
  };

  /// Gives the timestamp on the history's clock.
  int64_t advance_clock(const LogValue& timestamp);
  std::shared_ptr<const SparkConf> shared_conf(const SparkConf& conf);

  // These give an index into the history, and add an entry if the log never announced it.
  int executor_of(const LogValue& task_info);
  size_t stage_of(const LogValue& event);
  size_t describe_stage(const LogValue& info);

  void add_plan(int64_t query_id, std::string_view line);
  void add_profile(const LogValue& event);
  void add_executor(const LogValue& event);
  void begin_stage(const LogValue& event);
  void begin_task(const LogValue& event);
  void end_task(const LogValue& event);
  void cut_off_running_tasks();
  void note_failure(const LogValue& reason, int64_t stage);

  simdjson::dom::parser parser_;
  bool has_any_ = false;
  std::optional<Rollover> rollover_;
  SparkHistory history_;

  bool is_in_gap_ = true;  ///< Until the log proves to have its beginning.
  int64_t now_ = 0;
  int64_t resumed_ = 0;  ///< When the last gap ended.
  int64_t skipped_ = 0;  ///< The length of all gaps.

  bool has_environment_ = false;
  SparkConf conf_;
  std::map<SparkConf, std::shared_ptr<const SparkConf>> confs_;
  std::map<std::string, int, std::less<>> executor_indices_;
  std::map<int64_t, TaskRequest> profiles_;
  std::map<int64_t, Query> running_queries_;
  std::map<StageKey, size_t> stage_indices_;
  std::vector<StageNotes> stage_notes_;  ///< Beside the history's stages.
  std::map<int64_t, std::pair<size_t, LoggedTask>> running_tasks_;  ///< By id, with their stages.
};

}  // namespace stoker::cluster
