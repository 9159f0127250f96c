#include "stoker/job/status/parts_summary.h"

#include <algorithm>
#include <map>
#include <mutex>

#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "stoker/base/transformed.h"
#include "stoker/job/output/part_record.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

constexpr size_t kReportedFailures = 10;

std::vector<PartModel> models_of_part(const PartRecord& record) {
  const auto entry = [&](const std::string& model, const std::string& name) {
    const auto found = record.job.find(model.empty() ? name : model + '/' + name);
    return found == record.job.end() ? std::string() : found->second;
  };
  Provenance provenance = record.made_by;
  for (const auto& each : record.job) {
    const std::string& key = each.first;
    if (!record.made_by.empty() || (key != "model" && !key.ends_with("/model"))) continue;
    const std::string name = key == "model" ? "" : key.substr(0, key.rfind('/'));
    const std::string task = entry(name, "--task");
    const bool is_trivial = !entry(name, "--trivial").empty();
    provenance.push_back(
        {.name = name,
         .model = entry(name, "--model"),
         .revision = entry(name, "--version"),
         .task = task == "auto" ? "" : task,
         .precision = is_trivial ? std::string(kTrivialPrecision) : entry(name, "--precision"),
         .stoker_version = ""});
  }
  return transformed(provenance, [&](const ModelProvenance& model) {
    return PartModel{model, entry(model.name, "model")};
  });
}

int error_column_index(const parquet::SchemaDescriptor& schema, const std::string& name) {
  const int field = schema.group_node()->FieldIndex(name);
  const int index = field < 0 ? -1 : schema.ColumnIndex(*schema.group_node()->field(field));
  if (index < 0 || schema.Column(index)->physical_type() != parquet::Type::BYTE_ARRAY) {
    throw OutputError("it has no column of text named '{}'", name);
  }
  return index;
}

/// Calls `visit(text)` for each value of the column that is not null.
void for_each_error(parquet::ParquetFileReader& file, int column, const auto& visit) {
  constexpr int64_t kRowsAtATime = 4096;
  std::vector<int16_t> levels;
  std::vector<parquet::ByteArray> values;
  for (int group = 0; group < file.metadata()->num_row_groups(); ++group) {
    const auto chunk = file.metadata()->RowGroup(group)->ColumnChunk(column);
    const auto statistics = chunk->statistics();
    if (statistics && statistics->HasNullCount() && statistics->null_count() == chunk->num_values())
      continue;
    levels.resize(kRowsAtATime);
    values.resize(kRowsAtATime);
    const auto reader =
        std::static_pointer_cast<parquet::ByteArrayReader>(file.RowGroup(group)->Column(column));
    while (reader->HasNext()) {
      throw_if_thread_cancelled();
      int64_t count = 0;
      if (reader->ReadBatch(kRowsAtATime, levels.data(), nullptr, values.data(), &count) == 0) {
        throw OutputError("its error column is damaged");
      }
      for (const parquet::ByteArray& value : std::span(values).first(count)) {
        visit(std::string_view(value));
      }
    }
  }
}

struct PartContent {
  std::vector<PartModel> models;
  int64_t rows = 0;
  FailureTally failures = {};
};

PartContent read_part_content(Storage& storage, const std::string& path, size_t index,
                              const std::string& error_column) {
  parquet::ReaderProperties properties;
  properties.enable_buffered_stream();
  properties.set_buffer_size(1 << 20);
  const auto file = parquet::ParquetFileReader::Open(storage.open(path), properties);
  const std::shared_ptr<parquet::FileMetaData> footer = file->metadata();
  const auto& entries = footer->key_value_metadata();
  const int key = entries ? entries->FindKey(kPartRecordKey) : -1;
  if (key < 0) throw OutputError("its footer has no record");

  PartContent content{models_of_part(parse_part_record(entries->value(key))), footer->num_rows()};
  const std::vector<std::string> names =
      transformed(content.models, [](const PartModel& model) { return model.provenance.name; });
  for_each_error(*file, error_column_index(*footer->schema(), error_column),
                 [&](std::string_view error) { content.failures.add(error, names, index); });
  return content;
}

}  // namespace

PartsSummary summarize_parts(const std::vector<std::string>& paths, const std::string& error_column,
                             Storage& storage) {
  PartsSummary summary;
  std::map<std::vector<PartModel>, PartGroup> groups;
  FailureTally failures;
  std::mutex mutex;
  const auto note_unreadable = [&](size_t index, const std::exception& error) {
    throw_if_thread_cancelled();
    const std::lock_guard lock(mutex);
    summary.unreadable.push_back({paths[index], without_url_queries(error.what())});
  };
  for_each_file(paths.size(), !paths.empty() && is_url(paths.front()), [&](size_t index) {
    try {
      const PartContent part = read_part_content(storage, paths[index], index, error_column);
      const std::lock_guard lock(mutex);
      PartGroup& group = groups.try_emplace(part.models, PartGroup{part.models}).first->second;
      ++group.parts;
      group.rows += part.rows;
      failures.merge(part.failures);
    } catch (const Error& error) {
      note_unreadable(index, error);
    } catch (const parquet::ParquetException& error) {
      note_unreadable(index, error);
    }
  });

  for (const auto& [models, group] : groups) {
    summary.parts += group.parts;
    summary.rows += group.rows;
    summary.made_by.push_back(group);
  }
  std::ranges::stable_sort(summary.made_by, std::greater(), &PartGroup::rows);
  std::ranges::sort(summary.unreadable, {}, &UnreadablePart::path);
  summary.failed_rows = failures.rows();
  summary.failures = failures.commonest(kReportedFailures);
  return summary;
}

}  // namespace stoker
