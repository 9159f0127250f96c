#include "stoker/job/output/part_record.h"

#include <algorithm>
#include <charconv>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/ubsan.h>
#include <nlohmann/json.hpp>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/storage/storage.h"

namespace stoker {
namespace {

constexpr int kLatestRecordVersion = 2;
constexpr size_t kLongestRecord = 64 << 10;

/// Counts stay far enough below 2⁶³ that they can be added.
constexpr int64_t kLargestCount = int64_t{1} << 56;

constexpr size_t kGenerationDigits = 6;
constexpr size_t kPartitionDigits = 5;
constexpr size_t kRowDigits = 12;
constexpr size_t kJobIdDigits = 16;

/// Takes a number of at least `digits` digits, and the hyphen after it, off the front of `text`.
bool take_name_number(std::string_view& text, size_t digits, int64_t& number) {
  const size_t end = text.find_first_not_of("0123456789");
  if (end == std::string_view::npos || end < digits || text[end] != '-') return false;
  if (std::from_chars(text.begin(), text.begin() + end, number).ec != std::errc()) return false;
  text.remove_prefix(end + 1);
  return true;
}

int64_t record_count(const nlohmann::json& record, const char* key) {
  const nlohmann::json& value = record.at(key);
  if (!value.is_number_unsigned() || value.get<uint64_t>() > kLargestCount) {
    throw OutputError("its record has a wrong '{}'", key);
  }
  return value.get<int64_t>();
}

}  // namespace

// The footer is fetched here, and not by Parquet's reader, to tell a failing store from a damaged
// file.
std::shared_ptr<parquet::FileMetaData> read_part_footer(Storage& storage, const std::string& path) {
  constexpr int64_t kUsualFooterBytes = 32 << 10;
  constexpr int64_t kTrailerBytes = 8;  // The footer's length, and "PAR1".

  const auto file = storage.open(path);
  const int64_t size = unwrap<InputError>(file->GetSize(), path);
  const auto last = [&](int64_t count) {
    count = std::min(count, size);
    return unwrap<InputError>(file->ReadAt(size - count, count, false), path);
  };
  std::shared_ptr<arrow::Buffer> tail = last(kUsualFooterBytes);
  if (size < kTrailerBytes || !std::string_view(*tail).ends_with("PAR1")) {
    throw OutputError("it is cut short or is not Parquet");
  }
  const int64_t footer_bytes = kTrailerBytes + arrow::util::SafeLoadAs<uint32_t>(
                                                   tail->data() + tail->size() - kTrailerBytes);
  if (footer_bytes > tail->size() && footer_bytes <= size) tail = last(footer_bytes);
  try {
    return parquet::ReadMetaData(std::make_shared<arrow::io::BufferReader>(tail));
  } catch (const parquet::ParquetException&) {
    throw OutputError("its footer is damaged");
  }
}

// The stored keys are fixed by docs/part-format.md.
static void to_json(nlohmann::json& json, const PartOrigin& origin) {
  json = {{"input_stamp", origin.input_stamp},
          {"rows", origin.rows},
          {"picture_stamps", origin.image_stamps},
          {"pictures", origin.images}};
}

static void from_json(const nlohmann::json& json, PartOrigin& origin) {
  origin = {json.at("input_stamp"), json.at("rows"), json.at("picture_stamps"),
            json.at("pictures")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ModelProvenance, name, model, revision, task,
                                                precision, stoker_version)

std::string format_part_name(const PartName& name, int64_t partition_count) {
  const size_t digits = std::max(kPartitionDigits, std::to_string(partition_count - 1).size());
  const std::string range = fmt::format("{:0{}}-{:0{}}-{}", name.start.partition, digits,
                                        name.start.first_row, kRowDigits, name.job_id);
  if (name.generation == 0) return fmt::format("part-{}.parquet", range);
  return fmt::format("part-g{:0{}}-{}-{:08x}.parquet", name.generation, kGenerationDigits, range,
                     name.variant);
}

std::optional<PartName> parse_part_name(std::string_view file_name) {
  constexpr std::string_view kPrefix = "part-";
  if (!file_name.starts_with(kPrefix)) return std::nullopt;
  std::string_view rest = file_name.substr(kPrefix.size());
  PartName name;
  if (rest.starts_with('g')) {
    rest.remove_prefix(1);
    if (!take_name_number(rest, kGenerationDigits, name.generation) || name.generation == 0)
      return std::nullopt;
  }
  if (!take_name_number(rest, kPartitionDigits, name.start.partition) ||
      !take_name_number(rest, kRowDigits, name.start.first_row) ||
      rest.find_first_not_of("0123456789abcdef") != kJobIdDigits) {
    return std::nullopt;
  }
  name.job_id = rest.substr(0, kJobIdDigits);
  rest.remove_prefix(kJobIdDigits);
  if (name.generation == 0) return rest == ".parquet" ? std::optional(name) : std::nullopt;
  std::from_chars(rest.begin() + 1, rest.end(), name.variant, 16);
  return rest == fmt::format("-{:08x}.parquet", name.variant) ? std::optional(name) : std::nullopt;
}

std::string format_part_record(const PartRecord& record) {
  nlohmann::json object{{"version", record.generation == 0 ? 1 : 2},
                        {"partition", record.start.partition},
                        {"first_row", record.start.first_row},
                        {"rows", record.rows},
                        {"ends_partition", record.ends_partition},
                        {"input_bytes", record.input_bytes},
                        {"job", record.job}};
  if (record.origin) object["origin"] = *record.origin;
  if (!record.made_by.empty()) object["made_by"] = record.made_by;
  if (record.partitions) object["partitions"] = *record.partitions;
  if (record.index)
    object["index"] = {{"offset", record.index->offset}, {"bytes", record.index->bytes}};
  if (record.generation > 0)
    object.update({{"generation", record.generation}, {"files", record.files}});
  const auto text = [&] {
    return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  // A job of hundreds of models must be able to resume, and can do without this.
  if (text().size() > kLongestRecord) object.erase("made_by");
  return text();
}

PartRecord parse_part_record(std::string_view text) {
  if (text.size() > kLongestRecord) throw OutputError("its record is too long");
  try {
    const nlohmann::json object = nlohmann::json::parse(text);
    const int64_t version = record_count(object, "version");
    if (version < 1 || version > kLatestRecordVersion) {
      throw UnknownPartVersion("its record has version {}, and this stoker reads up to version {}",
                               version, kLatestRecordVersion);
    }
    PartRecord record{
        .start = {record_count(object, "partition"), record_count(object, "first_row")},
        .rows = record_count(object, "rows"),
        .ends_partition = object.at("ends_partition").get<bool>(),
        .input_bytes = record_count(object, "input_bytes"),
        .job = object.at("job").get<Fingerprint>(),
        .origin = object.contains("origin") ? std::optional(object["origin"].get<PartOrigin>())
                                            : std::nullopt,
        .made_by = object.value("made_by", Provenance())};
    if (const auto index = object.find("index"); index != object.end())
      record.index = {record_count(*index, "offset"), record_count(*index, "bytes")};
    if (object.contains("partitions")) record.partitions = record_count(object, "partitions");
    if (version == 1) return record;
    record.generation = record_count(object, "generation");
    record.files = record_count(object, "files");
    return record;
  } catch (const nlohmann::json::exception&) {
    throw OutputError("its record is malformed");
  }
}

PartRecord read_part_record(Storage& storage, const std::string& path) {
  const std::shared_ptr<parquet::FileMetaData> footer = read_part_footer(storage, path);
  const auto& entries = footer->key_value_metadata();
  const int index = entries ? entries->FindKey(kPartRecordKey) : -1;
  if (index < 0) throw OutputError("its footer has no record");
  PartRecord record = parse_part_record(entries->value(index));
  if (record.rows != footer->num_rows()) {
    throw OutputError("it holds {} rows, and its record says {}", footer->num_rows(), record.rows);
  }
  return record;
}

}  // namespace stoker
