#include "stoker/job/update/update_destination.h"

#include <algorithm>

#include "stoker/job/output/part_stream.h"
#include "stoker/job/update/carried_rows.h"
#include "stoker/job/update/result_lookup.h"
#include "stoker/job/update/written_parts.h"

namespace stoker {
namespace {

/// A plan's partitions: the rows that are carried over, a part's worth in each, and then the
/// input's.
class PlannedInput final : public PartInput {
 public:
  PlannedInput(const UpdateContext& context, const Manifest& plan)
      : context_(context),
        plan_(plan),
        work_(plan.work.value()),
        input_(context.job, plan.table.salt),
        donors_{context.job, context.storage, plan.table, input_.hasher(), context.notify},
        results_(donors_, [this] {
          return read_donors(donors_, work_.donors, context_.state, context_.open_held_input);
        }) {
    int64_t room = 0;
    for (const StoredPart& part : work_.carried) {
      int64_t rows = 0;
      for (const FileRun& run : part.runs) rows += run.file == kDroppedFile ? 0 : run.rows;
      if (rows > room) {
        carried_.emplace_back(&part, 0);
        bytes_.push_back(0);
        room = context.job.options.part_rows;
      }
      carried_.back() = {carried_.back().data(), carried_.back().size() + 1};
      bytes_.back() += part.size;
      room -= rows;
    }
    // Readers need a part to learn the columns from, even if it is empty.
    if (!work_.files.empty() || (plan.parts.empty() && carried_.empty()))
      std::ranges::copy(input_.partition_bytes(), std::back_inserter(bytes_));
  }

  const std::vector<int64_t>& partition_bytes() const override { return bytes_; }

  std::unique_ptr<TracedSource> read(size_t partition, int64_t skip_rows) const override {
    if (partition >= carried_.size())
      return std::make_unique<Source>(*this, input_.read(partition - carried_.size(), skip_rows));
    const OutputState& state = context_.state;
    return read_carried_rows(
        {context_.storage, state.folder, state.base.value().table, plan_, input_.hasher()},
        skip_rows == 0 ? carried_[partition] : std::span<const StoredPart>());
  }

 private:
  class Source final : public TracedSource {
   public:
    Source(const PlannedInput& input, std::unique_ptr<TracedSource> rows)
        : input_(input), rows_(std::move(rows)), cursors_(input.plan_.table.models.size()) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
      return rows_->next(max_rows, max_bytes);
    }

    RowOrigins trace(InputRows& rows) override {
      RowOrigins origins = rows_->trace(rows);
      for (int& file : origins.files) file = input_.work_.files.at(file);
      for (size_t model = 0; model < cursors_.size() && !input_.work_.donors.empty(); ++model)
        rows.inputs[model].stored =
            input_.results_.find(model, origins.keys[model], cursors_[model]);
      return origins;
    }

   private:
    const PlannedInput& input_;
    std::unique_ptr<TracedSource> rows_;
    std::vector<uint32_t> cursors_;
  };

  const UpdateContext& context_;
  const Manifest& plan_;
  const Work& work_;
  HashedInput input_;
  DonorContext donors_;
  mutable ResultLookup results_;
  std::vector<std::span<const StoredPart>> carried_;
  std::vector<int64_t> bytes_;
};

class UpdateDestination final : public PartStreams {
 public:
  UpdateDestination(UpdateContext context, Manifest plan)
      : PartStreams(context.job, context.storage, plan.table, context.state.format),
        context_(std::move(context)),
        plan_(std::move(plan)) {
    input_ = std::make_unique<PlannedInput>(context_, plan_);
    target_.generation = plan_.generation.number;
    target_.job_id = plan_.generation.id;
    target_.partition_count = std::ssize(input_->partition_bytes());
    target_.fingerprint = plan_.table.fingerprint();
    target_.publish = [this](PendingFile& file, const std::string&) {
      context_.commits.publish_part(plan_, file);
    };

    const std::vector<PartitionShare> shares =
        shares_of(input_->partition_bytes(), context_.job.options.shard.value_or(Shard()));
    std::vector<ListedPart> listed = context_.state.listing.parts_of(plan_.generation);
    std::erase_if(listed, [&](const ListedPart& part) {
      return !std::ranges::binary_search(shares, part.name.start.partition, {},
                                         &PartitionShare::partition);
    });
    std::map<PartStart, PartExtent> written;
    for (const auto& [start, files] : read_parts(listed)) written[start] = extent_of(files);
    resumed_rows_ = plan_.rows();
    for (const PartitionShare& share : shares) PartStreams::plan(share, written);
  }

  bool complete() override {
    const std::string& folder = context_.state.folder;
    const OutputListing listing = list_output(*context_.storage, folder);
    if (listing.latest() != plan_.generation) throw Superseded(folder);
    const std::vector<ListedPart> listed = listing.parts_of(plan_.generation);
    std::set<int64_t> begun;
    for (const ListedPart& part : listed) begun.insert(part.name.start.partition);

    // The names alone spare all but the last shards the reading of every footer.
    WrittenParts parts;
    if (std::ssize(begun) == target_.partition_count) parts = read_parts(listed);
    if (!tile(parts, target_.partition_count)) {
      context_.commits.require_latest(plan_.generation);
      if (context_.job.options.shard) return false;
      throw OutputError("parts were removed from {} during the run; run it again to replace them",
                        folder);
    }
    if (const WrittenFile* damaged = read_indexes(parts, folder, *context_.storage)) {
      // A second run of this plan may have replaced the file since its record was read.
      const std::string path = context_.state.path_of(damaged->listed.relative_path);
      if (read_part_index(*context_.storage, path, read_part_record(*context_.storage, path)))
        throw Superseded(folder);
      throw OutputError("{} has a damaged index; remove it, and run the job again", path);
    }
    Manifest version = version_with(parts);
    context_.commits.propose(version);
    context_.commits.commit(version);
    return true;
  }

 private:
  WrittenParts read_parts(const std::vector<ListedPart>& listed) const {
    return read_written_parts(listed, context_.state.folder, *context_.storage, context_.notify);
  }

  Manifest version_with(const WrittenParts& written) const {
    Manifest version = plan_;
    version.generation = {plan_.generation.number + 1};
    version.work.reset();
    for (const auto& [start, files] : written) {
      for (const WrittenFile& file : files) version.parts.push_back(file.as_stored());
    }
    const auto is_empty = [](const StoredPart& part) { return part.rows == 0; };
    if (target_.format == FolderFormat::kDelta || !std::ranges::all_of(version.parts, is_empty)) {
      std::erase_if(version.parts, is_empty);
    } else {
      version.parts.resize(1);
    }
    return version;
  }

  const UpdateContext context_;
  const Manifest plan_;
};

class FinishedDestination final : public Destination {
 public:
  explicit FinishedDestination(int64_t rows) : rows_(rows) {}

  size_t count() const override { return 0; }
  std::unique_ptr<RowSource> open_source(size_t) override { return nullptr; }
  std::unique_ptr<RowSink> open_sink(size_t) override { return nullptr; }
  bool writes_in_sequence() const override { return false; }
  int64_t resumed_rows() const override { return rows_; }
  int64_t pending_bytes() const override { return 0; }
  bool complete() override { return true; }

 private:
  int64_t rows_;
};

}  // namespace

std::unique_ptr<Destination> open_update_destination(UpdateContext context, Manifest plan) {
  return std::make_unique<UpdateDestination>(std::move(context), std::move(plan));
}

std::unique_ptr<Destination> finished_destination(int64_t rows) {
  return std::make_unique<FinishedDestination>(rows);
}

}  // namespace stoker
