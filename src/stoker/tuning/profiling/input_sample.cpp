#include "stoker/tuning/profiling/input_sample.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>

#include <arrow/array/array_base.h>

#include "stoker/backend/forward/fusion.h"
#include "stoker/backend/shared_tokens.h"
#include "stoker/base/clock.h"
#include "stoker/base/error.h"
#include "stoker/base/transformed.h"
#include "stoker/tuning/profiling/multiply_adds.h"

namespace stoker::tuning {
namespace {

/// Of the time; the rest is for preparing.
constexpr double kScanningShare = 0.8;

/// A read's rows double from the first to the second: an image is slow to prepare, and large.
constexpr size_t kFirstProfiledRead = 4;
constexpr size_t kLargestProfiledRead = 64;

/// Of rows that are not text.
constexpr size_t kMostProfiledRows = 1024;

/// What a row costs to read and write besides its values, as so many bytes.
constexpr double kRowOverheadBytes = 256;

/// Sums over rows that have been prepared, each times its weight.
struct PreparedSums {
  int64_t count = 0;
  double weight = 0;
  double with_sequences = 0;
  double sequences = 0;
  double tokens = 0;
  double work = 0;
  double truncated = 0;
  double failed = 0;
  double nulls = 0;  ///< Which only preparing shows to be so.

  double mean(double PreparedSums::* sum) const { return weight > 0 ? this->*sum / weight : 0; }
};

/// Prepares the rows in their order, and gives each its tokens and its work: multiply-adds if there
/// is a `transformer`, and else tokens. It stops after `seconds`, once one has had a sequence.
PreparedSums prepare_sampled(std::span<SampledRow> rows, Preparer& preparer,
                             const Transformer* transformer, double seconds) {
  PreparedSums sums;
  const Stopwatch watch;
  for (size_t wanted = kFirstProfiledRead; !rows.empty();
       wanted = std::min(2 * wanted, kLargestProfiledRead)) {
    throw_if_thread_cancelled();
    if (sums.sequences > 0 && watch.seconds() > seconds) break;
    const std::span<SampledRow> some = rows.first(std::min(wanted, rows.size()));
    rows = rows.subspan(some.size());
    const auto pointers = transformed(some, [](const SampledRow& row) { return &row; });
    const PreparedRows prepared = preparer.prepare(columns_of(pointers, some.front()));
    const ComputedTokens computed(prepared.sequences, transformer && shares_prefixes(*transformer));

    for (int64_t index = 0; index < prepared.rows(); ++index) {
      SampledRow& row = some[index];
      const int first = prepared.first_sequence[index];
      const int sequences = prepared.first_sequence[index + 1] - first;
      if (std::holds_alternative<TokenBatch>(prepared.sequences))
        row.work = row.tokens = prepared.tokens_of(index);
      // A language model's other sequences add only a label each, so its first stands for the row.
      const bool is_one_prompt = row.tokens > 0 && !prepared.tokens().scored.empty();
      if (is_one_prompt) row.tokens = prepared.tokens().length(first);
      if (transformer) {
        TokenBatch own;
        own.append(prepared.tokens(), first, sequences);
        row.work = count_multiply_adds(*transformer, own);
      }
      ++sums.count;
      sums.weight += row.weight;
      sums.with_sequences += row.weight * (sequences > 0);
      if (sequences == 0 && std::ranges::count(prepared.errors, index, &RowError::row) == 0) {
        sums.nulls += row.weight;
      }
      sums.sequences += row.weight * (is_one_prompt ? 1 : sequences);
      sums.tokens += row.weight * computed.between(first, first + sequences);
      sums.work += row.weight * row.work;
    }
    for (const int64_t index : prepared.truncated_rows) sums.truncated += some[index].weight;
    for (const RowError& error : prepared.errors) sums.failed += some[error.row].weight;
  }
  return sums;
}

/// The lengths of equally likely rows, in order. `rows` have their tokens.
std::vector<int> lengths_of(std::vector<SampledRow> rows) {
  std::erase_if(rows, [](const SampledRow& row) { return row.tokens == 0; });
  std::ranges::sort(rows, {}, &SampledRow::tokens);
  std::vector<int> lengths =
      transformed(pick_evenly(rows, rows.size(), 0.5, /*distinct=*/false), &SampledRow::tokens);
  std::ranges::sort(lengths);
  if (!rows.empty()) lengths.back() = rows.back().tokens;
  return lengths;
}

InputProfile profile_files(const Job& job, const ModelSettings& model, const PendingWork& work) {
  const InputTable& input = *job.input;
  std::vector<int64_t> sizes = transformed(input.files(), &InputFile::size);
  std::ranges::sort(sizes);
  InputProfile profile;
  profile.files = std::ssize(sizes);
  profile.median_file_bytes = sizes[sizes.size() / 2];
  profile.partition_bytes = input.partition_bytes();
  profile.bytes = std::reduce(profile.partition_bytes.begin(), profile.partition_bytes.end());
  profile.is_images = model.takes_images() || input.lists_images();
  profile.is_shard = job.options.shard.value_or(Shard()).count > 1;
  profile.resumed_rows = work.resumed_rows;
  profile.output_remark = work.output_remark;
  return profile;
}

std::vector<StartPoint> start_points_of(const InputScan& scan, const std::vector<int64_t>& sizes) {
  std::vector<int64_t> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), int64_t{0});
  std::vector<StartPoint> points;
  for (const PartitionRows& some : scan.partitions) {
    if (some.computed() + some.reused <= 0) continue;
    points.push_back({offsets[some.partition], some.bytes_per_row, some.bytes_per_row * some.rows});
  }
  return points;
}

/// What a scan for one model depends on.
struct ScanRequest {
  std::vector<std::string> columns;
  NullColumns nulls;
  CacheLimits cache;

  /// Models that differ only in the size of their results share a scan, since reading is slow.
  bool is_like(const ScanRequest& other) const {
    return columns == other.columns && nulls == other.nulls &&
           cache.max_bytes == other.cache.max_bytes;
  }
};

ScanRequest scan_request(const Job& job, size_t index) {
  const Branch& branch = job.run_options.branches[index];
  const ModelSettings& own = job.stats.settings.models[index];
  const int width = own.backend.floats.value_or(FloatLayout()).width;
  return {own.columns,
          job.predictor->models()[index]->model().tokenizer ? NullColumns::kAny : NullColumns::kAll,
          {.max_bytes = branch.reuse_bytes,
           .result_bytes = result_bytes_of(branch.task->result_fields(), width)}};
}

/// Prepares the scan's sample for that model; if it does not take text, for about `seconds`.
ModelSample sample_model(const Job& job, size_t index, const PendingWork& work, InputScan scan,
                         double seconds) {
  const Model& model = job.predictor->models()[index]->model();
  const ModelSettings& own = job.stats.settings.models[index];
  ModelSample sample;
  InputProfile& profile = sample.profile = profile_files(job, own, work);
  const PartitionRows& total = scan.total;
  if (total.rows == 0) {
    throw InputError("{} has no rows to measure", profile.is_shard ? "this --shard" : "the input");
  }

  // Tokenizing is quick, and tells each row's work. Other rows are taken to be equal work.
  SharedEncoders encoders;
  const std::unique_ptr<Preparer> preparer =
      job.run_options.branches[index].task->make_preparer(encoders);
  PreparedSums computed;
  PreparedSums reused;
  std::vector<SampledRow> prepared;
  if (model.tokenizer) {
    const Transformer* transformer =
        model.transformer.layers.empty() ? nullptr : &model.transformer;
    const double unlimited = std::numeric_limits<double>::infinity();
    computed = prepare_sampled(scan.computed, *preparer, transformer, unlimited);
    reused = prepare_sampled(scan.reused, *preparer, nullptr, unlimited);
    sample.work_per_row = computed.mean(&PreparedSums::work);
    prepared = scan.computed;
    for (SampledRow& row : prepared) row.weight *= total.computed() / computed.weight;
    for (SampledRow& row : scan.reused) row.weight *= total.reused / reused.weight;
    prepared.insert(prepared.end(), scan.reused.begin(), scan.reused.end());
  } else {
    const size_t count = std::min(scan.computed.size(), kMostProfiledRows);
    for (const SampledRow* row : pick_evenly(scan.computed, count, 0.5, /*distinct=*/true)) {
      prepared.emplace_back(*row).weight = 1;
    }
    reused = computed = prepare_sampled(prepared, *preparer, nullptr, seconds);
  }

  const auto per_row = [&](double PreparedSums::* sum) {
    return (total.computed() * computed.mean(sum) + total.reused * reused.mean(sum)) / total.rows;
  };
  profile.rows = total.rows;
  profile.scanned_share = scan.is_whole ? 1 : std::min(scan.scanned_rows / total.rows, 1.0);
  profile.null_share = per_row(&PreparedSums::nulls) + total.nulls / total.rows;
  profile.reused_share = total.reused / total.rows;
  profile.sampled_rows = computed.count + (model.tokenizer ? reused.count : 0);
  profile.row_tokens = lengths_of(std::move(prepared));
  if (computed.sequences > 0)
    profile.sequences_per_row = computed.sequences / computed.with_sequences;
  profile.tokens_per_row = per_row(&PreparedSums::tokens);
  profile.truncated_share = per_row(&PreparedSums::truncated);
  profile.failed_share = per_row(&PreparedSums::failed) + total.unreadable / total.rows;

  sample.computed_share = total.computed() / total.rows;
  sample.scattered_share = scan.scattered_share;
  sample.work_per_row *= sample.computed_share;
  sample.model_units_per_row =
      sample.computed_share *
      computed.mean(computed.tokens > 0 ? &PreparedSums::tokens : &PreparedSums::with_sequences);
  if (computed.sequences > 0) sample.rows = std::move(scan.computed);
  return sample;
}

/// As InputProfile says.
InputProfile job_profile(const std::vector<ModelSample>& models) {
  const auto text_tokens = [](const ModelSample& model) {
    return std::pair(!model.profile.is_images, model.profile.tokens_per_row);
  };
  InputProfile all = std::ranges::max_element(models, {}, text_tokens)->profile;
  all.tokens_per_row = 0;
  for (const ModelSample& model : models) {
    const InputProfile& own = model.profile;
    all.scanned_share = std::min(all.scanned_share, own.scanned_share);
    all.null_share = std::min(all.null_share, own.null_share);
    all.reused_share = std::min(all.reused_share, own.reused_share);
    all.truncated_share = std::max(all.truncated_share, own.truncated_share);
    all.failed_share = std::max(all.failed_share, own.failed_share);
    all.tokens_per_row += own.tokens_per_row;
  }
  return all;
}

}  // namespace

StartPoint InputSample::start_at(double share) const {
  double left = 0;
  for (const StartPoint& start : start_points) left += share * start.bytes;
  for (const StartPoint& start : start_points) {
    left -= start.bytes;
    if (left < 0) return start;
  }
  return start_points.back();
}

double InputSample::io_weight(double input_bytes) const {
  const double besides = kRowOverheadBytes + result_bytes_per_row;
  return (besides + input_bytes) / (besides + input_bytes_per_row);
}

double row_weight(const Metrics& trial, double model_weight, double io_weight) {
  const PerStage<double> shares = trial.limiting_shares();
  const double computing = shares[Stage::kPrepare] + shares[Stage::kPack] + shares[Stage::kModel];
  return model_weight > 0 ? 1 / (computing / model_weight + (1 - computing) / io_weight) : 0;
}

double combined_weight(const Metrics& trial, std::span<const double> weights) {
  constexpr double kLeastSeconds = 1e-9;  // A trial that is cut short may have timed no batch.
  double seconds = 0;
  double for_mean_rows = 0;
  for (size_t model = 0; model < weights.size(); ++model) {
    if (weights[model] <= 0) continue;
    const double own = std::max(trial.models[model].model_seconds, kLeastSeconds);
    seconds += own;
    for_mean_rows += own / weights[model];
  }
  return seconds > 0 ? seconds / for_mean_rows : 0;
}

InputSample sample_input(const Job& job, const PendingWork& work, double seconds) {
  const size_t count = job.stats.settings.models.size();
  InputSample sample;
  std::vector<ScanRequest> requests;
  std::vector<size_t> first_alike;
  std::map<size_t, InputScan> scans;  // By the first model that each is for.
  for (size_t index = 0; index < count; ++index) {
    const ScanRequest& request = requests.emplace_back(scan_request(job, index));
    sample.result_bytes_per_row += static_cast<double>(request.cache.result_bytes);
    const auto first =
        std::ranges::find_if(requests, [&](const auto& other) { return other.is_like(request); });
    first->cache.result_bytes = std::max(first->cache.result_bytes, request.cache.result_bytes);
    scans.try_emplace(first_alike.emplace_back(first - requests.begin()));
  }
  for (auto& [index, scan] : scans) {
    const Stopwatch watch;
    scan = scan_input(*job.input, index, work, requests[index].cache, requests[index].nulls,
                      kScanningShare * seconds / static_cast<double>(scans.size()),
                      [&] { return watch.seconds(); });
  }

  const double preparing_seconds = (1 - kScanningShare) * seconds / static_cast<double>(count);
  for (size_t index = 0; index < count; ++index) {
    const InputScan& scan = scans.at(first_alike[index]);
    sample.models.push_back(naming_model(job.run_options.branches[index].name, [&] {
      return sample_model(job, index, work, scan, preparing_seconds);
    }));
    sample.models.back().first_alike = first_alike[index];
    sample.input_bytes_per_row += scan.total.input_bytes / scan.total.rows;
  }
  const auto working = std::ranges::find_if(
      sample.models, [](const ModelSample& model) { return !model.rows.empty(); });
  if (working == sample.models.end()) {
    throw InputError(
        "all {:.0f} rows sampled are null or unreadable, so there is nothing to measure; check "
        "--column",
        scans.at(0).scanned_rows);
  }
  sample.profile = job_profile(sample.models);
  sample.start_points =
      start_points_of(scans.at(working->first_alike), sample.profile.partition_bytes);
  return sample;
}

}  // namespace stoker::tuning
