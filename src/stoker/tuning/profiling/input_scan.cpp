#include "stoker/tuning/profiling/input_scan.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include <arrow/array/array_base.h>

#include "stoker/base/row_bytes.h"
#include "stoker/base/sizes.h"

namespace stoker::tuning {
namespace {

/// The time is divided into this many segments, and the stored bytes likewise.
constexpr int kScanSegments = 16;

constexpr int64_t kScannedAtATime = 1024;
constexpr double kPriorRows = 100;

/// How far past its time a scan reads on, to find a row for the model.
constexpr double kMostRowsWithoutWork = 1 << 20;

/// Stored rows that differ in size by more than this factor are of different kinds.
constexpr double kAlikeRowBytes = 1.25;

constexpr size_t kMostComputedSamples = 16'384;
constexpr int64_t kMostComputedSampleBytes = 32 * kMiB;

/// What has been read of one partition.
struct PartitionTally {
  PartitionRows pending;  ///< Counts.
  double rows_read = 0;   ///< Pending or not.
  double bytes_read = 0;
  double rows_skipped = 0;
  double recurring = 0;  ///< Computed rows that seem to recur all over the input.
  bool is_ended = false;
};

/// How many pending rows had been counted after some read, and how many of them were computed.
struct ScanProgress {
  double rows = 0;
  double computed = 0;
};

/// A partition that was read, and the share of another's unread rows that are taken to be like it.
struct Representative {
  size_t index = 0;
  double share = 1;
};

void add_share(PartitionRows& sum, const PartitionRows& more, double share) {
  sum.rows += share * more.rows;
  sum.nulls += share * more.nulls;
  sum.unreadable += share * more.unreadable;
  sum.reused += share * more.reused;
  sum.input_bytes += share * more.input_bytes;
}

class InputScanner {
 public:
  InputScanner(const InputTable& input, size_t request, const PendingWork& work, CacheLimits cache,
               NullColumns nulls)
      : input_(input),
        request_(request),
        work_(work),
        reuses_(cache.max_bytes > 0),
        nulls_(nulls),
        repeats_(cache),
        tallies_(work.partitions.size()) {}

  void scan(double seconds, const std::function<double()>& clock) {
    std::vector<double> ends;  // Of the partitions, in bytes that are this shard's.
    ends.reserve(tallies_.size());
    for (size_t index = 0; index < tallies_.size(); ++index) {
      ends.push_back((ends.empty() ? 0 : ends.back()) +
                     work_.partitions[index].share.fraction() * stored_bytes(index));
    }
    for (; segment_ < kScanSegments && current_ < tallies_.size(); ++segment_) {
      if (clock() > seconds && has_seen_enough()) return;
      // Slow reads leave out some segments, and not the end of the input.
      const double timely = std::min(clock() / seconds * kScanSegments, kScanSegments - 1.0);
      segment_ = std::max(segment_, static_cast<int32_t>(timely));
      const double due = ends.back() * segment_ / kScanSegments;
      double skipped = 0;  // Computed rows.
      for (; segment_ > 0 && current_ + 1 < ends.size() && ends[current_] <= due; move_on()) {
        for (const auto& [model, share] : representatives_of(current_)) {
          skipped += share * estimate(current_, tallies_[model]).computed();
        }
        skipped -= tallies_[current_].pending.computed();
      }
      repeats_.age(std::clamp(skipped, 0.0, unseen_rows()));
      const double deadline = seconds * (segment_ + 1) / kScanSegments;
      do {
        read_some();
      } while (current_ < tallies_.size() &&
               (clock() <= deadline || (segment_ + 1 == kScanSegments && !has_seen_enough())));
    }
  }

  InputScan result() {
    InputScan scan;
    scan.is_whole = std::ranges::all_of(tallies_, &PartitionTally::is_ended);
    std::vector<PartitionRows> stood_for(tallies_.size());
    double repeats = 0;
    for (size_t index = 0; index < tallies_.size(); ++index) {
      repeats += tallies_[index].pending.reused;
      PartitionRows& all =
          scan.partitions.emplace_back(PartitionRows{.partition = partition_of(index)});
      for (const auto& [model, share] : representatives_of(index)) {
        const PartitionRows some = estimate(index, tallies_[model]);
        all.bytes_per_row = some.bytes_per_row;
        add_share(all, some, share);
        add_share(stood_for[model], some, share);
      }
      add_share(scan.total, all, 1);
      scan.scanned_rows += tallies_[index].pending.rows;
    }
    scan.scattered_share = scattered_ / std::max(repeats, 1.0);
    const auto weighted = [&](std::vector<SampledRow> rows, const auto& count_of_kind) {
      std::vector<double> sampled(tallies_.size());
      for (const SampledRow& row : rows) ++sampled[row.partition];
      for (SampledRow& row : rows) {
        row.weight = std::invoke(count_of_kind, stood_for[row.partition]) / sampled[row.partition];
      }
      std::ranges::stable_sort(rows, {}, &SampledRow::bytes);
      return rows;
    };
    scan.computed = weighted(computed_.take(), &PartitionRows::computed);
    scan.reused = weighted(reused_.take(), &PartitionRows::reused);

    // A row that the cache has forgotten is computed again, but in a trial it would be a repeat.
    std::set<std::pair<uint64_t, uint64_t>> keys;
    std::erase_if(scan.computed, [&](const SampledRow& row) {
      return row.key && !keys.emplace(row.key->low, row.key->high).second;
    });
    return scan;
  }

 private:
  size_t partition_of(size_t index) const { return work_.partitions[index].share.partition(); }
  double stored_bytes(size_t index) const {
    return static_cast<double>(input_.partition_bytes()[partition_of(index)]);
  }

  bool has_seen_enough() const { return has_computed_rows_ || rows_read_ >= kMostRowsWithoutWork; }

  /// How many different rows are yet to be seen, if new ones go on growing rarer as they did from
  /// the first half of the scan to the second.
  double unseen_rows() const {
    const ScanProgress& last = progress_.back();
    const ScanProgress& middle = progress_[progress_.size() / 2];
    if (middle.rows == last.rows) return std::numeric_limits<double>::infinity();
    const double lately = last.computed - middle.computed;
    const double early = middle.computed / middle.rows;
    const double late = lately / (last.rows - middle.rows);
    return late < early ? lately * late / (early - late) : std::numeric_limits<double>::infinity();
  }

  /// Notes that the current partition's rows can stand for others, once they can.
  void note_if_representative(const PartitionTally& tally) {
    if (tally.pending.rows == 0 || (!tally.is_ended && tally.bytes_read == 0)) return;
    if (representatives_.empty() || representatives_.back() != current_)
      representatives_.push_back(current_);
  }

  void move_on() {
    source_.reset();
    ++current_;
  }

  void read_some() {
    throw_if_thread_cancelled();
    PartitionTally& tally = tallies_[current_];
    if (!source_) {
      parts_ = work_.partitions[current_];
      part_ = parts_->next();
      position_ = part_.value_or(0) * work_.part_rows;
      tally.rows_skipped = static_cast<double>(position_);
      source_ = input_.read(partition_of(current_), position_);
    }
    std::optional<InputRows> rows;
    if (part_) {
      const int64_t to_part_end = work_.part_rows - position_ % work_.part_rows;
      rows = source_->next(std::min(kScannedAtATime, to_part_end), 4 * kMiB);
    }
    if (!rows) {
      tally.is_ended = true;
      note_if_representative(tally);
      return move_on();
    }
    const int64_t count = rows->inputs[request_].columns.front()->length();
    tally.rows_read += static_cast<double>(count);
    tally.bytes_read += static_cast<double>(rows->stored_bytes);
    rows_read_ += static_cast<double>(count);
    bytes_read_ += static_cast<double>(rows->stored_bytes);
    if (position_ / work_.part_rows == part_) count_rows(*rows, tally.pending);
    note_if_representative(tally);
    has_computed_rows_ |= tally.pending.computed() > 0 && tally.bytes_read > 0;
    position_ += count;
    if (position_ / work_.part_rows > part_) part_ = parts_->next();
  }

  void count_rows(const InputRows& rows, PartitionRows& counts) {
    const arrow::ArrayVector& columns = rows.inputs[request_].columns;
    const int64_t count = columns.front()->length();
    const auto keys = reuses_ ? row_keys(columns) : std::vector<std::optional<RowKey>>(count);
    counts.rows += static_cast<double>(count);
    counts.input_bytes += static_cast<double>(referenced_bytes(columns));
    for (int64_t row = 0; row < count; ++row) {
      const auto is_null = [row](const auto& column) { return column->IsNull(row); };
      const bool skips_model =
          !keys[row] && (nulls_ == NullColumns::kAny ? std::ranges::any_of(columns, is_null)
                                                     : std::ranges::all_of(columns, is_null));
      const RepeatCounter::Origin here{serial_, static_cast<int32_t>(current_), segment_};
      if (RepeatCounter::Origin* origin = repeats_.find_or_add(keys[row], here)) {
        ++counts.reused;
        const bool is_scattered =
            std::exchange(last_repeated_, origin->serial) + 1 != origin->serial;
        scattered_ += is_scattered;
        reused_.offer(columns, row, std::nullopt, current_);
        if (std::exchange(origin->segment, segment_) != segment_ && origin->recurrences < 2) {
          // Repeats in their first order may be a mere copy, so they must recur twice to count.
          origin->recurrences += is_scattered ? 2 : 1;
          tallies_[origin->partition].recurring += origin->recurrences >= 2;
        }
      } else if (!skips_model) {
        ++serial_;
        computed_.offer(columns, row, keys[row], current_);
      } else {
        const bool is_unreadable =
            std::ranges::binary_search(rows.errors, row, {}, &RowError::row) ||
            std::ranges::binary_search(rows.inputs[request_].errors, row, {}, &RowError::row);
        ++(is_unreadable ? counts.unreadable : counts.nulls);
      }
    }
    progress_.push_back(
        {progress_.back().rows + static_cast<double>(count), static_cast<double>(serial_)});
  }

  /// The partitions whose rows stand for the unread ones of this: the nearest, which may be itself.
  /// If the size of its stored rows is known, it is the nearest with rows of about that size, or
  /// else a mix of one with smaller rows and one with larger.
  std::vector<Representative> representatives_of(size_t index) const {
    if (tallies_[index].is_ended || representatives_.empty()) return {{index, 1}};
    const auto known = static_cast<double>(input_.known_rows(partition_of(index)).value_or(0));
    const auto ratio_of = [&](size_t other) {
      const PartitionTally& tally = tallies_[other];
      const double ratio = tally.bytes_read / tally.rows_read * known / stored_bytes(index);
      return ratio > 0 ? ratio : 1;
    };
    const auto remoteness = [&](size_t other) {
      const double ratio = ratio_of(other);
      return std::pair(std::max({ratio, 1 / ratio, kAlikeRowBytes}),
                       std::max(index, other) - std::min(index, other));
    };
    const size_t best = std::ranges::min(representatives_, {}, remoteness);
    if (remoteness(best).first <= kAlikeRowBytes) return {{best, 1}};

    const auto is_on_same_side = [&](size_t other) {
      return (ratio_of(other) < 1) == (ratio_of(best) < 1);
    };
    const size_t second = std::ranges::min(representatives_, {}, [&](size_t other) {
      return std::pair(is_on_same_side(other), remoteness(other));
    });
    if (is_on_same_side(second)) return {{best, 1}};
    const double share = (1 - ratio_of(second)) / (ratio_of(best) - ratio_of(second));
    return {{best, share}, {second, 1 - share}};
  }

  PartitionRows estimate(size_t index, const PartitionTally& model) const {
    PartitionRows rows = tallies_[index].pending;
    rows.partition = partition_of(index);
    const double model_bytes = model.is_ended && model.rows_skipped == 0
                                   ? stored_bytes(&model - tallies_.data())
                                   : model.bytes_read;
    // A few rows say less of their partition than all the rows that were read do.
    const double prior = tallies_[index].is_ended ? 0 : std::max(kPriorRows - model.rows_read, 0.0);
    rows.bytes_per_row =
        std::max(model_bytes + prior * bytes_read_ / std::max(rows_read_, 1.0), 1.0) /
        std::max(model.rows_read + prior, 1.0);
    const std::optional<int64_t> known = input_.known_rows(rows.partition);
    if (known > 0)
      rows.bytes_per_row = std::max(stored_bytes(index), 1.0) / static_cast<double>(*known);
    const PartitionRows& seen = model.pending;
    if (tallies_[index].is_ended || seen.rows == 0) return rows;

    const double all =
        work_.rows_among(work_.partitions[index], known ? static_cast<double>(*known)
                                                        : stored_bytes(index) / rows.bytes_per_row);
    const double scale = std::max(all - rows.rows, 0.0) / seen.rows;
    // While the cache holds everything, a row that recurs all over the input is computed only once,
    // however much more is read. This is Good and Turing's estimate of what is yet unseen.
    const double once_only = repeats_.has_forgotten() ? 0 : model.recurring;
    add_share(rows, seen, scale);
    rows.reused += scale * once_only;
    return rows;
  }

  const InputTable& input_;
  const size_t request_;
  const PendingWork& work_;
  const bool reuses_;
  const NullColumns nulls_;
  RepeatCounter repeats_;
  Reservoir computed_{kMostComputedSamples, kMostComputedSampleBytes};
  Reservoir reused_{kMostComputedSamples / 16, kMostComputedSampleBytes / 16};
  std::vector<PartitionTally> tallies_;
  /// The partitions whose rows can stand for others, in order.
  std::vector<size_t> representatives_;
  std::vector<ScanProgress> progress_ = {{}};
  double rows_read_ = 0;
  double bytes_read_ = 0;
  bool has_computed_rows_ = false;
  int64_t serial_ = 0;
  int64_t last_repeated_ = -1;
  double scattered_ = 0;

  // Where it is reading.
  int32_t segment_ = 0;
  size_t current_ = 0;
  std::unique_ptr<RowSource> source_;
  std::optional<MissingParts> parts_;
  std::optional<int64_t> part_;  ///< The next that is pending.
  int64_t position_ = 0;
};

}  // namespace

InputScan scan_input(const InputTable& input, size_t request, const PendingWork& work,
                     CacheLimits cache, NullColumns nulls, double seconds,
                     const std::function<double()>& clock) {
  InputScanner scanner(input, request, work, cache, nulls);
  scanner.scan(seconds, clock);
  return scanner.result();
}

}  // namespace stoker::tuning
