#include "stoker/job/update/written_parts.h"

#include <algorithm>

#include "stoker/table/storage/for_each_file.h"

namespace stoker {

StoredPart WrittenFile::as_stored() const {
  if (!index) return {listed.relative_path, listed.size, record.rows};
  return {listed.relative_path, listed.size, record.rows, index->runs, index->retries};
}

WrittenParts read_written_parts(const std::vector<ListedPart>& listed, const std::string& folder,
                                Storage& storage, const Notify& notify) {
  std::vector<std::optional<PartRecord>> records(listed.size());
  for_each_file(listed.size(), is_url(folder), [&](size_t index) {
    const std::string path = join_path(folder, listed[index].relative_path);
    // Azure shows a blob as empty while it is being copied into place.
    if (listed[index].size == 0 && is_url(path)) return;
    try {
      PartRecord record = read_part_record(storage, path);
      const PartName& name = listed[index].name;
      if (record.start != name.start || record.generation != name.generation)
        throw OutputError("its record does not fit its name");
      records[index] = std::move(record);
    } catch (const UnknownPartVersion& fault) {
      throw OutputError("{}: {}; carry on with a later release, or start again with --overwrite",
                        path, fault.what());
    } catch (const OutputError& fault) {
      notify(fmt::format("{} must be written again: {}", path, fault.what()));
    } catch (const InputError&) {
      if (storage.find(path)) throw;  // Or else another run has removed it since.
    }
  });

  std::map<std::pair<PartStart, uint32_t>, std::vector<WrittenFile>> variants;
  for (size_t index = 0; index < listed.size(); ++index) {
    const PartName& name = listed[index].name;
    if (std::optional<PartRecord>& record = records[index])
      variants[{name.start, name.variant}].push_back({listed[index], std::move(*record)});
  }
  WrittenParts parts;
  for (auto& [name, files] : variants) {
    if (std::ssize(files) == files.front().record.files)
      parts.try_emplace(name.first, std::move(files));
  }
  return parts;
}

const WrittenFile* read_indexes(WrittenParts& parts, const std::string& folder, Storage& storage) {
  std::vector<WrittenFile*> all;
  for (auto& [start, files] : parts) {
    for (WrittenFile& file : files) all.push_back(&file);
  }
  for_each_file(all.size(), is_url(folder), [&](size_t index) {
    WrittenFile& file = *all[index];
    file.index =
        read_part_index(storage, join_path(folder, file.listed.relative_path), file.record);
    if (file.index && index > 0)
      file.index->table = {};  // It is the same in all, and may be large.
  });
  const auto lacking =
      std::ranges::find_if(all, [](const WrittenFile* file) { return !file->index; });
  return lacking == all.end() ? nullptr : *lacking;
}

PartExtent extent_of(const std::vector<WrittenFile>& files) {
  const PartRecord& record = files.front().record;
  PartExtent extent{0, record.input_bytes, record.ends_partition, record.origin};
  for (const WrittenFile& file : files) extent.rows += file.record.rows;
  return extent;
}

bool tile(const WrittenParts& parts, int64_t partitions) {
  PartStart next;
  for (const auto& [start, files] : parts) {
    if (start != next) return false;
    const PartExtent extent = extent_of(files);
    next = extent.ends_partition ? PartStart{next.partition + 1, 0}
                                 : PartStart{next.partition, next.first_row + extent.rows};
  }
  return next == PartStart{partitions, 0};
}

}  // namespace stoker
