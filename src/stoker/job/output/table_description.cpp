#include "stoker/job/output/table_description.h"

#include <algorithm>
#include <set>

#include <arrow/type.h>

#include "stoker/base/transformed.h"
#include "stoker/job/output/destination.h"
#include "stoker/pipeline/join.h"
#include "stoker/table/columns/column_types.h"

namespace stoker {
namespace {

/// Where the results of `model` begin among the columns, or the error column if it is past the
/// last.
arrow::FieldVector::const_iterator results_of(const TableDescription& table, size_t model) {
  auto field = std::prev(table.schema->fields().end());
  for (; model < table.models.size(); ++model) field -= table.models[model].result_count;
  return field;
}

/// For a fingerprint of version 1, in which the input's rules lie among an unnamed model's.
Fingerprint without_other_rules(Fingerprint stored, const Fingerprint& now) {
  std::erase_if(stored, [&](const auto& entry) {
    return is_rule_entry(entry.first) && !now.contains(entry.first);
  });
  return stored;
}

/// A function's columns are learned from its results, and one that was only null may widen.
std::optional<std::string> find_other_results(const TableDescription& stored,
                                              const TableDescription& now) {
  const auto holds = [](const auto& before, const auto& after) {
    const auto type = common_type(before->type(), after->type());
    return before->name() == after->name() && type && type->Equals(after->type());
  };
  const auto text = [](const arrow::FieldVector& fields) {
    return arrow::struct_(fields)->ToString();
  };
  for (size_t model = 0; stored.schema && model < now.models.size(); ++model) {
    const std::optional<size_t> same = stored.find_model(now.models[model]);
    if (!same) continue;
    const arrow::FieldVector before = stored.result_fields_as(*same, "");
    const arrow::FieldVector after = now.result_fields_as(model, "");
    if (std::ranges::equal(before, after, holds)) continue;
    return fmt::format("{}the results were {} and are now {}", model_prefix(now.models[model].name),
                       text(before), text(after));
  }
  return std::nullopt;
}

}  // namespace

Fingerprint TableDescription::fingerprint() const {
  Fingerprint all = flags;
  for (const StoredModel& model : models) add_model_entries(model.name, model.fingerprint, all);
  return all;
}

arrow::FieldVector TableDescription::carried_fields() const {
  return {schema->fields().begin(), results_of(*this, 0)};
}

arrow::FieldVector TableDescription::result_fields(size_t model) const {
  return {results_of(*this, model), results_of(*this, model + 1)};
}

arrow::FieldVector TableDescription::result_fields_as(size_t model,
                                                      const std::string& start) const {
  const std::string& name = models[model].name;
  const size_t length =
      schema->fields().back()->name().rfind(kErrorColumn) + name.size() + (name.empty() ? 0 : 1);
  return transformed(result_fields(model), [&](const auto& field) {
    return field->WithName(start + field->name().substr(std::min(length, field->name().size())));
  });
}

std::optional<size_t> TableDescription::find_model(const StoredModel& model) const {
  const auto found = std::ranges::find_if(models, [&](const StoredModel& own) {
    return schema ? own.fingerprint == model.fingerprint
                  : without_other_rules(own.fingerprint, model.fingerprint) == model.fingerprint;
  });
  return found == models.end() ? std::nullopt : std::optional<size_t>(found - models.begin());
}

std::optional<std::string> find_conflict(const TableDescription& stored,
                                         const TableDescription& now) {
  std::set<std::optional<size_t>> found;
  for (const StoredModel& model : now.models) found.insert(stored.find_model(model));
  const auto is_found = [&](const StoredModel& model) {
    return found.contains(stored.find_model(model));
  };
  if (stored.flags == now.flags && now.models.size() > stored.models.size() &&
      std::ranges::all_of(stored.models, is_found))
    return find_other_results(stored, now);

  const Fingerprint after = now.fingerprint();
  const Fingerprint before =
      stored.schema ? stored.fingerprint() : without_other_rules(stored.fingerprint(), after);
  if (before != after) return describe_changes(before, after);
  if (stored.schema &&
      !std::ranges::equal(stored.models, now.models, {}, &StoredModel::name, &StoredModel::name))
    return "the models are in another order";
  return find_other_results(stored, now);
}

TableDescription describe_table(const JobDefinition& job, Storage& storage) {
  TableDescription table{.flags = table_flags(job.options),
                         .schema = job.output_schema,
                         .delta_input = job.input.delta_identity(),
                         .lists_images = job.input.lists_images(),
                         .found_delimiter = job.input.found_delimiter()};
  for (const ModelDefinition& model : job.models) {
    table.models.push_back({model.settings.options.name, model_fingerprint(model, storage),
                            model.settings.columns, model.result_count});
  }
  return table;
}

}  // namespace stoker
