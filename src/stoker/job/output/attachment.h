#pragma once

// Compressed JSON Lines inside a Parquet file, as an index and a manifest are, and what both hold.

#include <functional>
#include <string>

#include <nlohmann/json.hpp>

#include "stoker/job/output/part_index.h"

namespace stoker {

class AttachmentWriter {
 public:
  void add(const nlohmann::json& line);
  const std::string& text() const { return text_; }
  IndexPlace attach_to(ParquetWriter& file) const;

 private:
  std::string text_;
};

/// Calls `take` for each line. Throws OutputError, with a reason that names no file, if the lines
/// are damaged or `take` finds them so, and InputError if the file cannot be read.
void read_attachment(Storage& storage, const std::string& path, const IndexPlace& place,
                     const std::function<void(const nlohmann::json&)>& take);

/// Whether these could be of a part with that many rows.
bool fit_rows(const std::vector<FileRun>& runs, const std::vector<Retry>& retries, int64_t rows);

void to_json(nlohmann::json& json, const SourceFile& file);
void from_json(const nlohmann::json& json, SourceFile& file);
void to_json(nlohmann::json& json, const FileRun& run);
void from_json(const nlohmann::json& json, FileRun& run);
void to_json(nlohmann::json& json, const Retry& retry);
void from_json(const nlohmann::json& json, Retry& retry);
void to_json(nlohmann::json& json, const TableDescription& table);
void from_json(const nlohmann::json& json, TableDescription& table);

}  // namespace stoker
