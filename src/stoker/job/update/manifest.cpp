#include "stoker/job/update/manifest.h"

#include <algorithm>

#include <arrow/util/key_value_metadata.h>
#include <parquet/metadata.h>

#include "stoker/base/strings.h"
#include "stoker/job/output/attachment.h"
#include "stoker/job/output/digest.h"
#include "stoker/table/table_writer.h"

namespace stoker {
namespace {

constexpr const char* kManifestKey = "stoker.manifest";
constexpr int kManifestVersion = 2;

nlohmann::json part_line(const char* kind, const StoredPart& part) {
  return {{kind, part.path},
          {"size", part.size},
          {"rows", part.rows},
          {"runs", part.runs},
          {"retries", part.retries}};
}

StoredPart part_of_line(const char* kind, const nlohmann::json& line) {
  return {line.at(kind), line.at("size"), line.at("rows"), line.at("runs"), line.at("retries")};
}

AttachmentWriter manifest_lines(const Manifest& manifest) {
  nlohmann::json head{{"base", {manifest.base.number, manifest.base.id}},
                      {"base_rows", manifest.base_rows},
                      {"overwrites", manifest.overwrites},
                      {"replaced", manifest.replaced},
                      {"table", manifest.table}};
  if (const std::optional<Work>& work = manifest.work) {
    head["work"] = {{"files", work->files},
                    {"donors", work->donors},
                    {"layout", work->layout},
                    {"drops_files", work->drops_files}};
  }
  AttachmentWriter lines;
  lines.add(head);
  for (const SourceFile& file : manifest.files) lines.add(file);
  for (const StoredPart& part : manifest.parts) lines.add(part_line("part", part));
  if (manifest.work) {
    for (const StoredPart& part : manifest.work->carried) lines.add(part_line("carried", part));
  }
  return lines;
}

void add_manifest_line(const nlohmann::json& line, Manifest& manifest) {
  if (line.is_array()) return manifest.files.push_back(line.get<SourceFile>());
  if (line.contains("part")) return manifest.parts.push_back(part_of_line("part", line));
  if (line.contains("carried") && manifest.work)
    return manifest.work->carried.push_back(part_of_line("carried", line));
  manifest.base = {line.at("base").at(0), line.at("base").at(1)};
  line.at("base_rows").get_to(manifest.base_rows);
  line.at("overwrites").get_to(manifest.overwrites);
  line.at("replaced").get_to(manifest.replaced);
  line.at("table").get_to(manifest.table);
  if (const auto work = line.find("work"); work != line.end()) {
    manifest.work = {.files = work->at("files"),
                     .donors = work->at("donors"),
                     .layout = work->at("layout"),
                     .drops_files = work->at("drops_files")};
  }
}

/// Whether its numbers lead only to its own files, and its paths only into its own folder.
bool is_consistent(const Manifest& manifest) {
  const auto is_file = [&](int file) { return file >= 0 && file < std::ssize(manifest.files); };
  const auto is_inside = [](const std::string& path) {
    return std::ranges::count(split(path, '/'), "..") == 0;
  };
  const auto are_sound = [&](const std::vector<StoredPart>& parts, bool may_drop) {
    return std::ranges::all_of(parts, [&](const StoredPart& part) {
      return is_inside(part.path) && fit_rows(part.runs, part.retries, part.rows) &&
             std::ranges::all_of(part.runs, [&](const FileRun& run) {
               return is_file(run.file) || (may_drop && run.file == kDroppedFile);
             });
    });
  };
  const std::optional<Work>& work = manifest.work;
  return manifest.table.schema && work.has_value() == is_plan(manifest.generation) &&
         are_sound(manifest.parts, /*may_drop=*/false) &&
         (!work || (are_sound(work->carried, /*may_drop=*/true) &&
                    std::ranges::all_of(work->files, is_file) &&
                    std::ranges::all_of(work->donors, is_inside)));
}

IndexPlace find_manifest_lines(const parquet::FileMetaData& footer) {
  const auto& entries = footer.key_value_metadata();
  try {
    const auto record =
        nlohmann::json::parse(entries ? entries->Get(kManifestKey).ValueOr("") : "");
    if (record.at("version") != kManifestVersion) {
      throw UnknownPartVersion("it has version {}, and this stoker reads up to version {}",
                               printable(record.at("version").dump()), kManifestVersion);
    }
    return {record.at("offset").get<uint32_t>(), record.at("bytes").get<uint32_t>()};
  } catch (const nlohmann::json::exception&) {
    throw OutputError("its record is malformed");
  }
}

}  // namespace

std::vector<int> StoredPart::row_files() const {
  std::vector<int> files;
  for (const FileRun& run : runs) files.insert(files.end(), run.rows, run.file);
  return files;
}

int64_t Manifest::rows() const {
  int64_t rows = 0;
  for (const StoredPart& part : parts) rows += part.rows;
  return rows;
}

void write_manifest(Storage& storage, const std::string& folder, Manifest& manifest,
                    const std::shared_ptr<arrow::Schema>& columns) {
  const AttachmentWriter lines = manifest_lines(manifest);
  manifest.generation.id = Digest().add(lines.text()).hex();
  const std::string path = join_path(folder, manifest_name(manifest.generation));
  storage.make_folder(folder);
  const std::unique_ptr<PendingFile> file = storage.create(path);
  {
    const std::unique_ptr<ParquetWriter> writer =
        make_parquet_writer({file->stream(), path, columns});
    const IndexPlace place = lines.attach_to(*writer);
    const nlohmann::json record{
        {"version", kManifestVersion}, {"offset", place.offset}, {"bytes", place.bytes}};
    writer->annotate(kManifestKey, record.dump());
    writer->finish();
  }
  file->publish();
}

Manifest read_manifest(Storage& storage, const std::string& path, const Generation& generation) {
  try {
    Manifest manifest{.generation = generation};
    read_attachment(storage, path, find_manifest_lines(*read_part_footer(storage, path)),
                    [&](const nlohmann::json& line) { add_manifest_line(line, manifest); });
    if (!is_consistent(manifest)) throw OutputError("it contradicts itself");
    return manifest;
  } catch (const UnknownPartVersion& fault) {
    throw OutputError("{}: {}; carry on with a later release, or start again with --overwrite",
                      path, fault.what());
  } catch (const OutputError& fault) {
    throw OutputError(
        "cannot read the manifest {}: {}; restore it, or start again with --overwrite", path,
        fault.what());
  }
}

}  // namespace stoker
