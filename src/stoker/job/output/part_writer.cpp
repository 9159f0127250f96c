#include "stoker/job/output/part_writer.h"

#include <algorithm>
#include <random>

#include <arrow/io/memory.h>
#include <arrow/record_batch.h>

#include "stoker/base/transformed.h"
#include "stoker/job/output/digest.h"
#include "stoker/table/delta/delta_schema.h"

namespace stoker {
namespace {

/// `origins.retries` are in row order.
RowOrigins origins_of(const RowOrigins& origins, const std::vector<int64_t>& rows) {
  const auto pick = [&](const auto& values) {
    return transformed(rows, [&](int64_t row) { return values[row]; });
  };
  RowOrigins picked{.files = pick(origins.files), .keys = transformed(origins.keys, pick)};
  for (int64_t place = 0; place < std::ssize(rows) && !origins.retries.empty(); ++place) {
    for (const Retry& retry :
         std::ranges::equal_range(origins.retries, rows[place], {}, &Retry::row))
      picked.retries.emplace_back(retry).row = place;
  }
  return picked;
}

}  // namespace

PartTarget::PartTarget(const JobDefinition& job, std::shared_ptr<Storage> storage,
                       TableDescription table, FolderFormat format)
    : job(job),
      storage(std::move(storage)),
      format(format),
      keys(format == FolderFormat::kDelta ? delta_schema(*table.schema) : table.schema,
           job.options.partition_by.value_or(std::vector<std::string>()), format),
      table(std::move(table)) {
  this->table.partition_by = keys.names();
  make_parquet_writer(
      {std::make_shared<arrow::io::MockOutputStream>(), job.options.output, keys.stored_schema()});
}

PartWriter::PartWriter(PartTarget& target, PartStart start)
    : target_(target), name_{start, target.job_id, target.generation} {
  // A Delta table's log has each file's size, so no file of it may ever be replaced.
  if (target.format == FolderFormat::kDelta) name_.variant = std::random_device()();
  if (target.keys.names().empty()) {
    open("");
  } else {
    partitioned_.emplace(target.keys);
  }
}

void PartWriter::write(const std::shared_ptr<arrow::RecordBatch>& rows) {
  const auto stored =
      target_.format == FolderFormat::kDelta ? delta_rows(*rows, target_.keys.schema()) : rows;
  partitioned_ ? partitioned_->add(stored) : writer_->write(stored);
}

void PartWriter::finish(PartRecord record, RowOrigins origins) {
  record.start = name_.start;
  record.generation = name_.generation;
  record.partitions = target_.partition_count;
  record.job = target_.fingerprint;
  record.made_by = provenance_of(target_.job);
  if (partitioned_ && origins.rows() == 0) open(target_.keys.null_folder());
  if (file_) return close(std::move(record), std::move(origins));

  // Another run may put a row in another folder, as when its label is close. The two must not mix.
  const std::vector<PartitionedRows::Group>& groups = partitioned_->groups();
  Digest division;
  for (const auto& [folder, rows] : groups)
    division.add(folder).add(
        {reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof rows[0]});
  name_.variant ^= std::stoull(division.hex(), nullptr, 16);

  record.files = std::ssize(groups);
  for (size_t group = 0; group < groups.size(); ++group) {
    throw_if_thread_cancelled();
    open(groups[group].folder);
    partitioned_->read(group, [&](const auto& rows) { writer_->write(rows); });
    close(record, origins_of(origins, groups[group].rows));
  }
}

void PartWriter::open(const std::string& folder) {
  path_ = target_.job.options.output;
  if (!folder.empty()) target_.storage->make_folder(path_ = join_path(path_, folder));
  path_ = join_path(path_, format_part_name(name_, target_.partition_count));
  file_ = target_.storage->create(path_);
  writer_ = make_parquet_writer(
      {file_->stream(), path_, target_.keys.stored_schema(), &target_.open_writers});
}

void PartWriter::close(PartRecord record, RowOrigins origins) {
  PartIndex index{.table = target_.table, .retries = std::move(origins.retries)};
  for (const int file : origins.files) {
    if (index.runs.empty() || index.runs.back().file != file) index.runs.push_back({file, 0});
    ++index.runs.back().rows;
  }
  for (size_t run = 0; target_.source_file && run < index.runs.size(); ++run)
    index.files.push_back(target_.source_file(std::exchange(index.runs[run].file, run)));

  record.rows = origins.rows();
  // Rows from a pipe cannot be matched with a later input.
  if (name_.generation > 0 || target_.source_file)
    record.index = attach_index(*writer_, index, origins.keys);
  writer_->annotate(kPartRecordKey, format_part_record(record));
  writer_->finish();
  writer_.reset();
  target_.publish(*file_, path_);
  file_.reset();
}

}  // namespace stoker
