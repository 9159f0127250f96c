// The keys are fixed by docs/reference/status.md.

#include "stoker/base/json_text.h"
#include "stoker/base/transformed.h"
#include "stoker/job/status/status.h"
#include "stoker/options/spellings.h"

namespace stoker {
namespace {

OrderedJson text_or_null(const std::string& text) {
  return text.empty() ? OrderedJson() : OrderedJson(text);
}

OrderedJson part_model_json(const PartModel& each) {
  const ModelProvenance& model = each.provenance;
  return {{"name", text_or_null(model.name)},
          {"model", text_or_null(model.model)},
          {"revision", text_or_null(model.revision)},
          {"task", text_or_null(model.task)},
          {"precision", text_or_null(model.precision)},
          {"stoker_version", text_or_null(model.stoker_version)},
          {"model_hash", text_or_null(each.hash)}};
}

OrderedJson parts_json(const PartsSummary& summary) {
  const auto group_json = [](const PartGroup& group) -> OrderedJson {
    return {{"models", transformed(group.models, part_model_json)},
            {"parts", group.parts},
            {"rows", group.rows}};
  };
  const auto failure_json = [](const FailureCount& count) -> OrderedJson {
    return {{"reason", count.reason}, {"rows", count.rows}, {"example", count.example}};
  };
  const auto unreadable_json = [](const UnreadablePart& part) -> OrderedJson {
    return {{"path", part.path}, {"reason", part.reason}};
  };
  return {{"parts", summary.parts},
          {"rows", summary.rows},
          {"failed_rows", summary.failed_rows},
          {"made_by", transformed(summary.made_by, group_json)},
          {"failures", transformed(summary.failures, failure_json)},
          {"unreadable_parts", transformed(summary.unreadable, unreadable_json)}};
}

OrderedJson changes_json(const InputChanges& changes) {
  const auto files = [](const FileCount& count) -> OrderedJson {
    return {{"files", count.files},
            {"bytes", count.bytes},
            {"stored_rows", count.stored_rows},
            {"example", text_or_null(count.example)}};
  };
  return {{"unchanged", files(changes.unchanged)},  {"added", files(changes.added)},
          {"changed", files(changes.changed)},      {"retried", files(changes.retried)},
          {"missing", files(changes.missing)},      {"kept", files(changes.kept)},
          {"drops_missing", changes.drops_missing}, {"refusal", value_or_null(changes.refusal)}};
}

}  // namespace

std::string status_json(const OutputStatus& status) {
  const OutputContents& contents = status.contents;
  OrderedJson json{{"output", status.output},
                   {"format", kFolderFormatNames.at(static_cast<size_t>(contents.format))},
                   {"format_version", contents.format_version},
                   {"delta_version", value_or_null(contents.delta_version)},
                   {"partition_by", contents.partition_by},
                   {"complete", contents.complete}};
  json.update(parts_json(status.done));
  json["unfinished"] = contents.pending_parts.empty() ? OrderedJson() : parts_json(status.pending);
  json["incremental"] = status.changes ? changes_json(*status.changes) : OrderedJson();
  json["notes"] = status.notes;
  return indented_json(json);
}

}  // namespace stoker
