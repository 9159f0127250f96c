#include "stoker/job/output/part_index.h"

#include <algorithm>

#include <arrow/io/interfaces.h>

#include "stoker/base/arrow_status.h"
#include "stoker/job/output/attachment.h"
#include "stoker/table/table_writer.h"

namespace stoker {

IndexPlace attach_index(ParquetWriter& part, const PartIndex& index,
                        const std::vector<std::vector<InputKey>>& keys) {
  AttachmentWriter lines;
  lines.add({{"table", index.table}, {"runs", index.runs}, {"retries", index.retries}});
  for (const SourceFile& file : index.files) lines.add(file);
  const IndexPlace place = lines.attach_to(part);
  for (const std::vector<InputKey>& own : keys)
    part.attach({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(InputKey)});
  return place;
}

std::optional<PartIndex> read_part_index(Storage& storage, const std::string& path,
                                         const PartRecord& record) {
  if (!record.index) return std::nullopt;
  PartIndex index;
  try {
    read_attachment(storage, path, *record.index, [&](const nlohmann::json& line) {
      if (index.table.schema) return index.files.push_back(line.get<SourceFile>());
      line.at("table").get_to(index.table);
      line.at("runs").get_to(index.runs);
      line.at("retries").get_to(index.retries);
    });
  } catch (const OutputError&) {
    return std::nullopt;
  }
  const auto is_wrong = [&](const FileRun& run) {
    return run.file < 0 || (record.generation == 0 && run.file >= std::ssize(index.files));
  };
  if (!index.table.schema || std::ranges::any_of(index.runs, is_wrong) ||
      !fit_rows(index.runs, index.retries, record.rows))
    return std::nullopt;
  return index;
}

std::vector<InputKey> read_part_keys(Storage& storage, const std::string& path,
                                     const PartRecord& record, size_t model) {
  const IndexPlace& place = record.index.value();
  const auto bytes = static_cast<int64_t>(record.rows * sizeof(InputKey));
  const int64_t offset = place.offset + place.bytes + static_cast<int64_t>(model) * bytes;
  std::vector<InputKey> keys(record.rows);
  check<InputError>(storage.open(path)->ReadAt(offset, bytes, false, keys.data()).status(), path);
  return keys;
}

}  // namespace stoker
