#include "stoker/tuning/profiling/pending_work.h"

#include <algorithm>
#include <map>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/job/output/file_destination.h"
#include "stoker/job/output/fingerprint.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/output/part_folder.h"
#include "stoker/job/update/update.h"

namespace stoker::tuning {
namespace {

using CommittedParts = std::map<PartStart, PartExtent>;

/// Throws OutputError if they are another job's, or if a file is in the output's way.
CommittedParts read_committed_parts(const JobDefinition& job,
                                    const std::shared_ptr<Storage>& storage) {
  const JobOptions& options = job.options;
  if (options.output.empty() || options.output == kStandardStream) return {};
  if (!writes_parts(options)) {
    refuse_existing_output(*storage, options.output, options.overwrite);
    return {};
  }
  // A run takes the fingerprint in any case, so it is part of the time to load.
  const PartFolder folder(storage, job, describe_table(job, *storage));
  if (options.overwrite || !storage->find(options.output).value_or(FileEntry()).is_folder) {
    return {};
  }
  const FolderListing listing = folder.list();
  folder.refuse_other_jobs(listing);
  return folder.read_extents(listing.own_starts(), [](std::string_view) {});
}

PendingWork work_beside(const JobDefinition& job, const CommittedParts& committed) {
  PendingWork work{.partitions = {}, .part_rows = job.options.part_rows};
  for (const PartitionShare& share :
       shares_of(job.input.partition_bytes(), job.options.shard.value_or(Shard()))) {
    MissingParts missing(share, committed, work.part_rows);
    for_each_in_share(committed, share, work.part_rows,
                      [&](const PartExtent& extent) { work.resumed_rows += extent.rows; });
    if (MissingParts(missing).next()) work.partitions.push_back(std::move(missing));
  }
  return work;
}

}  // namespace

bool writes_parts(const JobOptions& options) {
  return !options.output.empty() && !single_file_format(options.output);
}

double PendingWork::rows_among(MissingParts parts, double rows) const {
  double wanted = 0;
  for (auto part = parts.next(); part; part = parts.next()) {
    const double left = rows - static_cast<double>(*part * part_rows);
    if (left <= 0) break;
    wanted += std::min(left, static_cast<double>(part_rows));
  }
  return wanted;
}

PendingWork find_pending_work(const JobDefinition& job, const std::shared_ptr<Storage>& storage) {
  PendingWork all = work_beside(job, {});
  if (all.partitions.empty()) throw InputError("this --shard has no rows to measure");
  try {
    if (is_updated_by_manifest(job.options, *storage)) {
      if (!job.options.overwrite && !list_output(*storage, job.options.output).parts.empty())
        all.output_remark = "A run may have less to do, which `stoker status --input` shows";
      return all;
    }
    PendingWork rest = work_beside(job, read_committed_parts(job, storage));
    if (!rest.partitions.empty()) return rest;
    all.output_remark = "The output already has every row, so a run would have nothing to do";
  } catch (const OutputError& refusal) {
    all.output_remark = fmt::format("A run would be refused: {}", refusal.what());
  }
  return all;
}

}  // namespace stoker::tuning
