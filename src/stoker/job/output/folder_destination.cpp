#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/part_folder.h"
#include "stoker/job/output/part_stream.h"

namespace stoker {
namespace {

class FolderDestination final : public PartStreams {
 public:
  FolderDestination(const JobDefinition& job, const std::shared_ptr<Storage>& storage,
                    Notify notify, JobRole role)
      : PartStreams(job, storage, describe_table(job, *storage), FolderFormat::kParquet),
        job_(target_.job),
        notify_(std::move(notify)),
        folder_(storage, job, target_.table) {
    aim_at_folder();
    const FolderListing listing = folder_.list();
    refuse_conflicts(listing);
    if (!listing.exists) storage->make_folder(job.options.output);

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
    writes_to_prepare_ = role == JobRole::kPrepare && folder_.is_yet_to_replace();
    if (writes_to_prepare_) keep_first_part();
  }

  bool writes_to_prepare() const override { return writes_to_prepare_; }

  bool complete() override {
    if (folder_.is_yet_to_replace()) return false;  // This shard had no part to write.
    const auto is_current = [&](const FolderListing& listing) {
      return !job_.options.shard || (listing.marked_complete && count() == 0) ||
             other_shards_are_current(listing);
    };
    if (folder_.mark_if_complete(notify_, is_current)) return true;
    if (job_.options.shard) return false;
    throw OutputError("parts were removed from {} during the run; run it again to replace them",
                      job_.options.output);
  }

 private:
  void aim_at_folder() {
    version_.emplace(job_);
    input_ = std::make_unique<HashedInput>(job_, folder_.job_id());
    target_.table.salt = target_.job_id = folder_.job_id();
    target_.partition_count = std::ssize(job_.input.partition_bytes());
    target_.fingerprint = folder_.job();
    target_.publish = [this](PendingFile& file, const std::string& path) {
      folder_.publish(file, path);
    };

    const std::vector<InputFile>& files = job_.input.files();
    if (files.empty()) return;
    std::map<size_t, std::string> samples;
    for (size_t file = 0; file < files.size(); ++file) {
      if (is_sampled(file, files.size()))
        samples[file] = sample_of(files[file], *job_.input_storage);
    }
    const SourceFiles sources(*job_.input_storage, files.front(),
                              job_.input.delta_identity() != DeltaIdentity());
    target_.source_file = [&files, sources, samples](size_t file) {
      SourceFile source = sources.describe(files[file]);
      if (samples.contains(file)) source.sample = samples.at(file);
      return source;
    };
  }

  void refuse_conflicts(const FolderListing& listing) const {
    const JobOptions& options = job_.options;
    refuse_foreign_files(listing, options.output);
    if (listing.is_delta) {
      throw OutputError(
          "{} holds a Delta log, which is not a part that stoker wrote for this job; choose "
          "another --output",
          options.output);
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
    if (const std::optional<PartStart> stale = version_->find_stale(parts, notify_)) {
      const bool names_images = job_.reads_images() && !job_.input.lists_images();
      return fmt::format(
          "the input has changed: {} was made from other rows{}; the input's file that changed "
          "last is {}{}",
          file_name_of(folder_.path_of(*stale)), names_images ? " or other images" : "",
          version_->last_changed_file(),
          names_images ? "; only --overwrite scores a replaced image again" : "");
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
      return part.second.origin && version_->has_stamp_of(*part.second.origin);
    });
    const std::optional<std::string> change = find_change(parts);
    // With --overwrite, the shard that the part belongs to is yet to replace it.
    if (change && !job_.options.overwrite) folder_.refuse(folder_.job(), *change);
    return !change;
  }

  /// The other shards' parts of this job stay: those shards may be running, or done.
  void start_afresh(const FolderListing& listing, const std::vector<PartitionShare>& shares) {
    std::vector<std::string> stale;
    for (const PartitionShare& share : shares) {
      for_each_in_share(listing.own_parts, share, job_.options.part_rows,
                        [&](const std::string& path) { stale.push_back(path); });
      plan(share, {});
    }
    if (listing.marked_complete || !listing.other_parts.empty() || !stale.empty())
      folder_.replace_after_first_part(std::move(stale));
  }

  void resume(const FolderListing& listing, const std::vector<PartitionShare>& shares) {
    std::vector<PartStart> starts;
    for (const PartitionShare& share : shares) {
      for (const auto& [start, path] : in_partition(listing.own_parts, share.partition())) {
        starts.push_back(start);
      }
    }
    const std::map<PartStart, PartExtent> committed = folder_.read_extents(starts, notify_);
    if (const auto change = find_change(committed)) folder_.refuse(folder_.job(), *change);
    for (const PartitionShare& share : shares) plan(share, committed);
    if (listing.marked_complete && count() > 0) folder_.remove_success_marker();
  }

  const JobDefinition& job_;
  Notify notify_;
  PartFolder folder_;
  bool writes_to_prepare_ = false;
};

}  // namespace

std::unique_ptr<Destination> open_folder_destination(const JobDefinition& job,
                                                     const std::shared_ptr<Storage>& storage,
                                                     const Notify& notify, JobRole role) {
  return std::make_unique<FolderDestination>(job, storage, notify, role);
}

}  // namespace stoker
