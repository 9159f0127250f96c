#include "stoker/job/update/donors.h"

#include <algorithm>

#include <arrow/record_batch.h>
#include <parquet/metadata.h>

#include "stoker/base/sizes.h"
#include "stoker/base/transformed.h"
#include "stoker/job/output/part_origin.h"
#include "stoker/job/update/part_reader.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

constexpr int64_t kHashedBatchRows = 4096;
constexpr int64_t kHashedBatchBytes = 4 * kMiB;

struct DonorReading {
  Donor donor;
  std::optional<PartRecord> record = {};
  bool lacks_keys = false;        ///< For a model whose results it has.
  std::vector<bool> failed = {};  ///< By row, if it has no index.
};

/// An image that a row names may have changed since, so its path says nothing of the result.
void hash_carried_inputs(const DonorContext& context, PartReader& reader, DonorReading& reading) {
  Donor& donor = reading.donor;
  arrow::FieldVector fields = {context.table.schema->fields().back()};
  std::vector<std::optional<std::vector<ColumnPath>>> inputs;
  for (const StoredModel& model : context.table.models) {
    if (!inputs.emplace_back(find_model_inputs(reader.columns(), model.columns))) continue;
    for (ColumnPath& path : inputs.back().value()) {
      fields.push_back(reader.columns()[path.column]);
      path.column = static_cast<int>(fields.size()) - 1;
    }
  }
  reader.select(fields);
  while (const auto rows = reader.next(kHashedBatchRows, kHashedBatchBytes)) {
    for (int64_t row = 0; row < rows->num_rows(); ++row)
      reading.failed.push_back(rows->column(0)->IsValid(row));
    for (size_t model = 0; model < inputs.size(); ++model) {
      std::optional<std::vector<ColumnPath>>& paths = inputs[model];
      if (!paths || donor.results[model].empty()) continue;
      RowOrigins origins;
      context.hasher.add_keys(
          model, {model_inputs(context.table.models[model], rows->columns(), *paths)}, origins);
      std::vector<InputKey>& keys = donor.keys[model];
      std::ranges::copy(origins.keys[model], std::back_inserter(keys));
      if (origins.retries.empty() && !context.table.lists_images) continue;
      paths.reset();
      keys.clear();
    }
  }
  for (size_t model = 0; model < inputs.size(); ++model)
    reading.lacks_keys |= !inputs[model] && !donor.results[model].empty();
}

DonorReading read_donor(const DonorContext& context, const std::string& path,
                        const OutputState& state) {
  Storage& storage = *context.storage;
  const std::string full_path = state.path_of(path);
  const size_t models = context.table.models.size();
  DonorReading reading{{path,
                        {},
                        std::vector<arrow::FieldVector>(models),
                        std::vector<std::vector<InputKey>>(models)}};
  Donor& donor = reading.donor;
  const auto footer = read_part_footer(storage, full_path);
  for (int64_t group = 0, row = 0; group < footer->num_row_groups(); ++group) {
    const int64_t rows = footer->RowGroup(static_cast<int>(group))->num_rows();
    if (rows > 0) donor.row_groups.push_back({row, row += rows});
  }

  std::optional<PartIndex> index;
  if (parse_part_name(file_name_of(path))) {
    index = read_part_index(storage, full_path,
                            reading.record.emplace(read_part_record(storage, full_path)));
  }
  // Only the base's own files can be taken on trust.
  const bool is_of_base = state.base && (!reading.record || reading.record->generation <=
                                                                state.base->generation.number);
  if (index ? index->table.salt != context.table.salt : !is_of_base) return reading;
  const TableDescription& table = index ? index->table : state.base.value().table;

  PartReader reader(context.storage, state.folder, path);
  const arrow::Schema columns(reader.columns());
  for (size_t model = 0; model < models; ++model) {
    const std::optional<size_t> stored = table.find_model(context.table.models[model]);
    if (!stored) continue;
    const std::string& name = table.models[*stored].name;
    arrow::FieldVector results = context.table.result_fields_as(
        model, context.job.options.prefix + name + (name.empty() ? "" : "_"));
    if (!std::ranges::all_of(results, [&](const auto& field) {
          return columns.GetFieldByName(field->name()) != nullptr;
        }))
      continue;
    donor.results[model] = std::move(results);
    if (index)
      donor.keys[model] = read_part_keys(storage, full_path, reading.record.value(), *stored);
  }
  if (!index) hash_carried_inputs(context, reader, reading);
  return reading;
}

/// Row for row, where the input still divides as it did and has the rows that the parts record.
void hash_held_input(const DonorContext& context, const Fingerprint& stored,
                     const TableDescription& before, const OpenHeldInput& open_held_input,
                     std::vector<DonorReading>& readings) {
  std::vector<size_t> models;
  for (size_t model = 0; model < context.table.models.size(); ++model) {
    if (before.find_model(context.table.models[model])) models.push_back(model);
  }
  const std::unique_ptr<InputTable> input = open_held_input(models);
  if (!input) return;
  const JobDefinition job{
      context.job.options,
      transformed(models, [&](size_t model) { return context.job.models[model]; }), *input,
      context.job.output_schema, context.job.input_storage};
  Fingerprint with_rules = stored;
  add_rules(input->changed_rules_throughout(), with_rules);
  if (with_rules != stored || take_fingerprint(job, {})["partitions"] != with_rules["partitions"])
    return;

  const InputVersion version(job);
  std::unique_ptr<RowSource> source;
  PartStart position;
  for (DonorReading& reading : readings) {
    if (!reading.lacks_keys || !reading.record || reading.record->generation > 0) continue;
    const PartRecord& record = *reading.record;
    if (record.start.partition >= std::ssize(input->partition_bytes())) continue;
    if (!source || position != record.start)
      source = input->read(record.start.partition, record.start.first_row);
    InputVersion::Recorder recorder(version);
    RowOrigins all;
    while (all.rows() < record.rows) {
      throw_if_thread_cancelled();
      const auto rows =
          source->next(std::min(kHashedBatchRows, record.rows - all.rows()), kHashedBatchBytes);
      if (!rows) break;
      recorder.add(*rows);
      RowOrigins origins{.files = std::vector<int>(rows->carried->num_rows())};
      for (size_t request = 0; request < models.size(); ++request)
        context.hasher.add_keys(models[request], rows->inputs[request], origins);
      origins.retries.clear();
      all.append(std::move(origins));
    }
    position = {record.start.partition, record.start.first_row + all.rows()};
    const PartOrigin now = recorder.origin();
    const PartOrigin then = record.origin.value_or(now);
    if (all.rows() < record.rows || now.rows != then.rows || now.images != then.images) continue;
    for (size_t model = 0; model < all.keys.size(); ++model) {
      if (!reading.donor.results[model].empty())
        reading.donor.keys[model] = std::move(all.keys[model]);
    }
  }
}

}  // namespace

void note_unreadable_donor(const DonorContext& context, const Error& fault) {
  context.notify(fmt::format("some stored results will be computed again: {}", fault.what()));
}

std::vector<Donor> read_donors(const DonorContext& context, const std::vector<std::string>& paths,
                               const OutputState& state, const OpenHeldInput& open_held_input) {
  std::vector<DonorReading> readings(paths.size());
  for_each_file(paths.size(), is_url(state.folder), [&](size_t index) {
    try {
      readings[index] = read_donor(context, paths[index], state);
    } catch (const InputError& fault) {
      note_unreadable_donor(context, fault);
    } catch (const OutputError& fault) {
      note_unreadable_donor(context, Error("{}: {}", state.path_of(paths[index]), fault.what()));
    }
  });
  std::erase_if(readings, [](const DonorReading& each) { return each.donor.row_groups.empty(); });
  if (state.unindexed && state.base && std::ranges::any_of(readings, &DonorReading::lacks_keys))
    hash_held_input(context, *state.unindexed, state.base->table, open_held_input, readings);

  std::vector<Donor> donors;
  for (DonorReading& reading : readings) {
    for (std::vector<InputKey>& keys : reading.donor.keys) {
      if (std::ssize(keys) != reading.donor.row_groups.back().end) keys.clear();
      for (size_t row = 0; row < std::min(keys.size(), reading.failed.size()); ++row) {
        if (reading.failed[row]) keys[row] = {};
      }
    }
    donors.push_back(std::move(reading.donor));
  }
  return donors;
}

}  // namespace stoker
