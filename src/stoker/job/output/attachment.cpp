#include "stoker/job/output/attachment.h"

#include <algorithm>

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/base64.h>
#include <arrow/util/compression.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/table_writer.h"

namespace stoker {
namespace {

constexpr std::string_view kDamagedIndex = "its index is damaged";

/// gzip has a checksum.
std::unique_ptr<arrow::util::Codec> attachment_codec() {
  return unwrap(arrow::util::Codec::Create(arrow::Compression::GZIP, /*compression_level=*/1),
                "gzip");
}

/// JSON holds only UTF-8, and a path need not be that.
std::string stored_path(const std::string& path) {
  const bool is_text = is_utf8(path);
  std::string text;
  for (const char byte : path) {
    if (byte == '%' || (!is_text && (byte & 0x80) != 0)) {
      text += fmt::format("%{:02X}", static_cast<uint8_t>(byte));
    } else {
      text += byte;
    }
  }
  return text;
}

std::string read_path(const nlohmann::json& json) {
  return percent_decoded(json.get_ref<const std::string&>());
}

}  // namespace

void AttachmentWriter::add(const nlohmann::json& line) {
  text_ += line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text_ += '\n';
}

IndexPlace AttachmentWriter::attach_to(ParquetWriter& file) const {
  const auto codec = attachment_codec();
  const auto* text = reinterpret_cast<const uint8_t*>(text_.data());
  std::string packed(codec->MaxCompressedLen(std::ssize(text_), text), '\0');
  packed.resize(unwrap(codec->Compress(std::ssize(text_), text, std::ssize(packed),
                                       reinterpret_cast<uint8_t*>(packed.data())),
                       "gzip"));
  return {file.attach(packed), std::ssize(packed)};
}

void read_attachment(Storage& storage, const std::string& path, const IndexPlace& place,
                     const std::function<void(const nlohmann::json&)>& take) {
  const auto file = storage.open(path);
  if (place.offset + place.bytes > unwrap<InputError>(file->GetSize(), path))
    throw OutputError("{}", kDamagedIndex);
  const auto codec = attachment_codec();
  const auto packed = std::make_shared<arrow::io::BufferReader>(
      unwrap<InputError>(file->ReadAt(place.offset, place.bytes, false), path));
  const auto lines = unwrap(arrow::io::CompressedInputStream::Make(codec.get(), packed), path);
  try {
    for (std::string text;;) {
      const auto more = unwrap<OutputError>(lines->Read(64 << 10), kDamagedIndex);
      if (more->size() == 0) return;
      size_t begin = 0;
      size_t end = text.size();
      text += std::string_view(*more);
      for (; (end = text.find('\n', end)) != std::string::npos; begin = ++end)
        take(nlohmann::json::parse(std::string_view(text).substr(begin, end - begin)));
      text.erase(0, begin);
    }
  } catch (const nlohmann::json::exception&) {
    throw OutputError("{}", kDamagedIndex);
  }
}

bool fit_rows(const std::vector<FileRun>& runs, const std::vector<Retry>& retries, int64_t rows) {
  int64_t left = rows;
  for (const FileRun& run : runs) {
    if (run.rows <= 0 || run.rows > left) return false;
    left -= run.rows;
  }
  return left == 0 && std::ranges::all_of(retries, [&](const Retry& retry) {
           return retry.row >= 0 && retry.row < rows;
         });
}

void to_json(nlohmann::json& json, const SourceFile& file) {
  json = {stored_path(file.root),
          stored_path(file.name),
          file.size,
          file.modified_ns,
          file.changed_ns,
          file.deletions_id,
          file.sample,
          file.is_kept,
          file.retries};
}

void from_json(const nlohmann::json& json, SourceFile& file) {
  file = {read_path(json.at(0)),
          read_path(json.at(1)),
          json.at(2),
          json.at(3),
          json.at(4),
          json.at(5),
          json.at(6),
          json.at(7),
          json.at(8)};
}

void to_json(nlohmann::json& json, const FileRun& run) { json = {run.file, run.rows}; }
void from_json(const nlohmann::json& json, FileRun& run) { run = {json.at(0), json.at(1)}; }

void to_json(nlohmann::json& json, const Retry& retry) {
  json = {retry.row, retry.model, retry.reason, stored_path(retry.image), retry.image_stamp};
}

void from_json(const nlohmann::json& json, Retry& retry) {
  retry = {json.at(0), json.at(1), json.at(2), read_path(json.at(3)), json.at(4)};
}

void to_json(nlohmann::json& json, const TableDescription& table) {
  const auto schema =
      unwrap<OutputError>(arrow::ipc::SerializeSchema(*table.schema), "the columns");
  json = {{"flags", table.flags},
          {"models", nlohmann::json::array()},
          {"schema", arrow::util::base64_encode(std::string_view(*schema))},
          {"partition_by", table.partition_by},
          {"delta_table", table.delta_input.table_id},
          {"delta_columns", table.delta_input.columns},
          {"delta_mapping", table.delta_input.mapping},
          {"lists_images", table.lists_images},
          {"salt", table.salt}};
  if (table.found_delimiter) json["delimiter"] = *table.found_delimiter;
  for (const auto& [name, fingerprint, columns, result_count] : table.models) {
    json["models"].push_back({{"name", name},
                              {"fingerprint", fingerprint},
                              {"columns", columns},
                              {"results", result_count}});
  }
}

void from_json(const nlohmann::json& json, TableDescription& table) {
  arrow::io::BufferReader schema(arrow::Buffer::FromString(unwrap<OutputError>(
      arrow::Result<std::string>(
          arrow::util::base64_decode(json.at("schema").get_ref<const std::string&>())),
      kDamagedIndex)));
  arrow::ipc::DictionaryMemo dictionaries;
  table = {
      .flags = json.at("flags"),
      .schema = unwrap<OutputError>(arrow::ipc::ReadSchema(&schema, &dictionaries), kDamagedIndex),
      .partition_by = json.at("partition_by"),
      .delta_input = {json.at("delta_table"), json.at("delta_columns"), json.at("delta_mapping")},
      .lists_images = json.at("lists_images"),
      .salt = json.at("salt")};
  if (json.contains("delimiter")) table.found_delimiter = json["delimiter"].get<char>();
  int64_t added_columns = 1;
  for (const nlohmann::json& model : json.at("models")) {
    table.models.push_back(
        {model.at("name"), model.at("fingerprint"), model.at("columns"), model.at("results")});
    added_columns += static_cast<uint32_t>(table.models.back().result_count);
  }
  if (added_columns > table.schema->num_fields()) throw OutputError("{}", kDamagedIndex);
}

}  // namespace stoker
