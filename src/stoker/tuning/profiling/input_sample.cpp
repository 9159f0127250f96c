#include "stoker/tuning/profiling/input_sample.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include <arrow/array/array_base.h>

#include "stoker/base/clock.h"
#include "stoker/tuning/profiling/replay.h"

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
    std::vector<const SampledRow*> pointers;
    pointers.reserve(some.size());
    for (const SampledRow& row : some) pointers.push_back(&row);
    const PreparedRows prepared = preparer.prepare(columns_of(pointers, some.front()));

    for (int64_t index = 0; index < prepared.rows(); ++index) {
      SampledRow& row = some[index];
      const int first = prepared.first_sequence[index];
      const int sequences = prepared.first_sequence[index + 1] - first;
      if (std::holds_alternative<TokenBatch>(prepared.sequences))
        row.work = row.tokens = prepared.tokens_of(index);
      if (transformer) {
        TokenBatch lengths;
        for (int sequence = first; sequence < first + sequences; ++sequence) {
          lengths.offsets.push_back(lengths.tokens() + prepared.tokens().length(sequence));
        }
        row.work = count_multiply_adds(*transformer, lengths);
      }
      ++sums.count;
      sums.weight += row.weight;
      sums.with_sequences += row.weight * (sequences > 0);
      if (sequences == 0 && std::ranges::count(prepared.errors, index, &RowError::row) == 0) {
        sums.nulls += row.weight;
      }
      sums.sequences += row.weight * sequences;
      sums.tokens += row.weight * row.tokens;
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
  std::vector<int> lengths;
  for (const SampledRow* row : pick_evenly(rows, rows.size(), 0.5, /*distinct=*/false)) {
    lengths.push_back(row->tokens);
  }
  std::ranges::sort(lengths);
  if (!rows.empty()) lengths.back() = rows.back().tokens;
  return lengths;
}

InputProfile profile_files(const Job& job, const PendingWork& work) {
  const InputTable& input = *job.input;
  std::vector<int64_t> sizes(input.files().size());
  std::ranges::transform(input.files(), sizes.begin(), &InputFile::size);
  std::ranges::sort(sizes);
  InputProfile profile;
  profile.files = std::ssize(sizes);
  profile.median_file_bytes = sizes[sizes.size() / 2];
  profile.partition_bytes = input.partition_bytes();
  profile.bytes = std::reduce(profile.partition_bytes.begin(), profile.partition_bytes.end());
  profile.is_images = job.stats.takes_images() || input.lists_images();
  profile.is_shard = job.options.shard.value_or(Shard()).count > 1;
  profile.resumed_rows = work.resumed_rows;
  profile.output_remark = work.output_remark;
  return profile;
}

/// Gives the sum of the partitions' rows, and adds to `start_points`.
PartitionRows total_of(const InputScan& scan, const std::vector<int64_t>& sizes,
                       std::vector<StartPoint>& start_points) {
  std::vector<int64_t> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), int64_t{0});
  PartitionRows total;
  for (const PartitionRows& some : scan.partitions) {
    total.rows += some.rows;
    total.nulls += some.nulls;
    total.unreadable += some.unreadable;
    total.reused += some.reused;
    total.input_bytes += some.input_bytes;
    if (some.computed() + some.reused <= 0) continue;
    start_points.push_back(
        {offsets[some.partition], some.bytes_per_row, some.bytes_per_row * some.rows});
  }
  return total;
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
  double computing = 0;
  for (const Stage stage : {Stage::kPrepare, Stage::kPack, Stage::kModel}) {
    computing += trial.stages[stage].limiting_seconds / trial.seconds;
  }
  return model_weight > 0 ? 1 / (computing / model_weight + (1 - computing) / io_weight) : 0;
}

InputSample sample_input(const Job& job, const PendingWork& work, double seconds) {
  const Branch& branch = job.run_options.branches.front();
  const std::shared_ptr<const Task>& task = branch.task;
  const CacheLimits cache{
      .max_bytes = branch.reuse_bytes,
      .result_bytes = result_bytes_of(
          task->result_fields(), job.stats.main_backend().floats.value_or(FloatLayout()).width)};
  const Model& model = job.predictor->models().front()->model();
  const NullColumns nulls = model.tokenizer ? NullColumns::kAny : NullColumns::kAll;
  const Stopwatch watch;
  InputScan scan = scan_input(*job.input, work, cache, nulls, kScanningShare * seconds,
                              [&] { return watch.seconds(); });

  InputSample sample;
  InputProfile& profile = sample.profile = profile_files(job, work);
  const PartitionRows total = total_of(scan, profile.partition_bytes, sample.start_points);
  if (total.rows == 0) {
    throw InputError("{} has no rows to measure", profile.is_shard ? "this --shard" : "the input");
  }

  // Tokenizing is quick, and tells each row's work. Other rows are taken to be equal work.
  SharedEncoders encoders;
  const std::unique_ptr<Preparer> preparer = task->make_preparer(encoders);
  PreparedSums computed;
  PreparedSums reused;
  std::vector<SampledRow> prepared;
  if (model.tokenizer) {
    const Transformer* transformer =
        job.stats.main_backend().is_external() ? nullptr : &model.transformer;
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
    reused = computed =
        prepare_sampled(prepared, *preparer, nullptr, (1 - kScanningShare) * seconds);
  }
  if (computed.sequences == 0) {
    throw InputError(
        "all {:.0f} rows sampled are null or unreadable, so there is nothing to measure; check "
        "--column",
        scan.scanned_rows);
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
  sample.input_bytes_per_row = total.input_bytes / total.rows;
  sample.result_bytes_per_row = static_cast<double>(cache.result_bytes);
  sample.rows = std::move(scan.computed);
  return sample;
}

}  // namespace stoker::tuning
