#include <algorithm>
#include <deque>

#include <arrow/io/memory.h>

#include "stoker/base/error.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/part_stream.h"
#include "stoker/table/table_writer.h"

namespace stoker {
namespace {

class FolderDestination final : public Destination {
 public:
  FolderDestination(const JobDefinition& job, const std::shared_ptr<Storage>& storage,
                    Notify notify)
      : job_(job),
        notify_(std::move(notify)),
        version_(job),
        folder_(storage, job.options.output, take_fingerprint(job, *storage),
                std::ssize(job.input.partition_bytes()), job.options.part_rows) {
    const std::string& path = job.options.output;
    // A column that Parquet cannot hold is refused here, before anything is removed.
    make_parquet_writer({std::make_shared<arrow::io::MockOutputStream>(), path, job.output_schema});

    const std::optional<FileEntry> existing = storage->find(path);
    if (existing && !existing->is_folder) {
      throw OutputError(
          "{} is a file, not a folder; --output takes a folder, a .parquet, .arrow, .csv or .jsonl "
          "file, or - for standard output",
          path);
    }
    const FolderListing listing = existing ? folder_.list() : FolderListing();
    refuse_conflicts(listing);
    if (!existing) storage->make_folder(path);

    const Shard shard = job.options.shard.value_or(Shard());
    if (std::ssize(job.input.partition_bytes()) < shard.count) {
      notify_(fmt::format(
          "there are more shards than partitions ({}), so shards take turns by parts "
          "of {} rows and some may get none; --partitions or --part-rows makes the shares finer",
          job.input.partition_bytes().size(), job.options.part_rows));
    }
    const std::vector<PartitionShare> shares = shares_of(job.input.partition_bytes(), shard);
    if (job.options.overwrite) {
      start_afresh(listing, shares);
    } else {
      resume(listing, shares);
    }
  }

  size_t count() const override { return streams_.size(); }
  bool writes_in_sequence() const override { return false; }
  std::optional<int64_t> largest_piece_bytes() const override {
    return job_.input.largest_piece_bytes();
  }
  int64_t resumed_rows() const override { return resumed_rows_; }
  int64_t pending_bytes() const override { return pending_bytes_; }

  std::unique_ptr<RowSource> open_source(size_t stream) override {
    return streams_[stream].open_source(job_.input, folder_.part_rows());
  }

  std::unique_ptr<RowSink> open_sink(size_t stream) override {
    return streams_[stream].open_sink(folder_, job_.output_schema);
  }

  bool complete() override {
    const auto is_current = [&](const FolderListing& listing) {
      return !job_.options.shard || (listing.marked_complete && streams_.empty()) ||
             other_shards_are_current(listing);
    };
    if (folder_.mark_if_complete(notify_, is_current)) return true;
    if (job_.options.shard) return false;
    throw OutputError("parts were removed from {} during the run; run it again to replace them",
                      job_.options.output);
  }

 private:
  void refuse_conflicts(const FolderListing& listing) const {
    const JobOptions& options = job_.options;
    if (!listing.foreign_tables.empty()) {
      throw OutputError(
          "{} holds {}, which is not a part that stoker wrote, so --overwrite does not remove it, "
          "and readers would mix it with the results; move it, or choose another --output",
          options.output, file_name_of(listing.foreign_tables.front()));
    }
    if (options.overwrite) return;
    if (job_.input.files().empty() && !listing.other_parts.empty()) {
      throw OutputError(
          "{} already holds results, and standard input cannot be resumed; replace them with "
          "--overwrite, or choose another --output",
          options.output);
    }
    folder_.refuse_other_jobs(listing);
  }

  /// Why these parts of this job's name do not belong to its input, if they do not.
  std::optional<std::string> find_change(const std::map<PartStart, PartExtent>& parts) const {
    if (const std::optional<PartStart> stale = version_.find_stale(parts, notify_)) {
      const bool names_images = job_.reads_images() && !job_.input.lists_images();
      return fmt::format(
          "the input has changed: {} was made from other rows{}; the input's file that changed "
          "last is {}",
          file_name_of(folder_.path_of(*stale)), names_images ? " or other images" : "",
          version_.last_changed_file());
    }
    // The first release's parts record no rows, and it may have found others far into a file.
    const auto has_origin = [](const auto& part) { return part.second.origin.has_value(); };
    if (std::ranges::all_of(parts, has_origin)) return std::nullopt;
    Fingerprint now = folder_.job();
    add_rules(job_.input.changed_rules_throughout(), now);
    if (now == folder_.job()) return std::nullopt;
    return describe_changes(folder_.job(), now);
  }

  /// Another shard may have read the input before or after an edit that the fingerprint misses.
  bool other_shards_are_current(const FolderListing& listing) const {
    std::map<PartStart, PartExtent> parts = folder_.read_extents(listing.own_starts(), notify_);
    std::erase_if(parts, [&](const auto& part) {
      return part.second.origin && version_.has_stamp_of(*part.second.origin);
    });
    const std::optional<std::string> change = find_change(parts);
    // With --overwrite, the shard that the part belongs to is yet to replace it.
    if (change && !job_.options.overwrite) folder_.refuse_as_different_job(*change);
    return !change;
  }

  /// The other shards' parts of this job stay: those shards may be running, or done.
  void start_afresh(const FolderListing& listing, const std::vector<PartitionShare>& shares) {
    std::vector<std::string> stale = listing.other_parts;
    for (const PartitionShare& share : shares) {
      for_each_in_share(listing.own_parts, share, folder_.part_rows(),
                        [&](const std::string& path) { stale.push_back(path); });
      plan(share, {});
    }
    if (listing.marked_complete || !stale.empty()) folder_.reopen(stale);
  }

  void resume(const FolderListing& listing, const std::vector<PartitionShare>& shares) {
    std::vector<PartStart> starts;
    for (const PartitionShare& share : shares) {
      for (const auto& [start, path] : in_partition(listing.own_parts, share.partition())) {
        starts.push_back(start);
      }
    }
    const std::map<PartStart, PartExtent> committed = folder_.read_extents(starts, notify_);
    if (const auto change = find_change(committed)) folder_.refuse_as_different_job(*change);
    for (const PartitionShare& share : shares) plan(share, committed);
    if (listing.marked_complete && !streams_.empty()) folder_.reopen({});
  }

  /// Adds a stream for what is missing of the share, if anything is.
  void plan(const PartitionShare& share, const std::map<PartStart, PartExtent>& committed) {
    MissingParts missing(share, committed, folder_.part_rows());
    const auto partition_bytes =
        static_cast<double>(job_.input.partition_bytes()[share.partition()]);
    auto bytes_left = static_cast<int64_t>(share.fraction() * partition_bytes);
    for_each_in_share(committed, share, folder_.part_rows(), [&](const PartExtent& extent) {
      resumed_rows_ += extent.rows;
      bytes_left = std::max<int64_t>(bytes_left - extent.input_bytes, 0);
    });
    if (!MissingParts(missing).next()) return;
    pending_bytes_ += bytes_left;
    streams_.emplace_back(std::move(missing), version_);
  }

  JobDefinition job_;
  Notify notify_;
  InputVersion version_;
  PartFolder folder_;
  std::deque<PartStream> streams_;
  int64_t resumed_rows_ = 0;
  int64_t pending_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Destination> open_folder_destination(const JobDefinition& job,
                                                     const std::shared_ptr<Storage>& storage,
                                                     const Notify& notify) {
  return std::make_unique<FolderDestination>(job, storage, notify);
}

}  // namespace stoker
