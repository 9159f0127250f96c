#include <algorithm>

#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/formats.h"
#include "stoker/table/partitions.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

class ImageTable final : public InputTable {
 public:
  ImageTable(FoundInput input, const ReadContext& context)
      : request_count_(context.options.requests.size()),
        passed_over_(std::move(input.passed_over)),
        changed_rules_(context.changed_rules->all()) {
    const ReadOptions& options = context.options;
    arrow::FieldVector columns = options.known_columns;
    const auto add = [&](const std::string& name) {
      if (!find_field(columns, name)) columns.push_back(arrow::field(name, arrow::utf8()));
    };
    add(path_name_);
    std::vector<int64_t> sizes;
    for (FoundFile& image : input.files) {
      for (const FileConstant& key : image.constants) add(key.name);
      sizes.push_back(image.file.size);
      files_.push_back(std::move(image.file));
      folder_keys_.push_back(std::move(image.constants));
    }
    for (const ColumnRequest& request : options.requests) {
      std::vector<std::string> read = request.columns.value_or(std::vector<std::string>());
      if (request.column) read.push_back(*request.column);
      if (read.empty() || read == std::vector{path_name_}) continue;
      throw UsageError(
          "{}{}", request.named("image files have only the column \"path\" to read; leave out "),
          request.column ? "--column" : "--columns");
    }

    arrow::FieldVector carried;
    for (const int column : kept_columns(columns, options.keep, options.known_columns.size())) {
      const arrow::Field& field = *columns[column];
      if (field.type()->id() != arrow::Type::STRING) {
        throw InputError("the column \"{}\" is {} in {}, but image files have only strings",
                         field.name(), field.type()->ToString(), kEarlierRows);
      }
      carried.push_back(columns[column]);
    }
    carried_schema_ = arrow::schema(std::move(carried));
    for (const Partition& partition : divide_whole_files(sizes, options)) {
      int64_t& bytes = partition_bytes_.emplace_back();
      for (const FilePiece& piece : partition) bytes += piece.bytes;
      starts_.push_back(starts_.back() + std::ssize(partition));
    }
  }

  const std::vector<InputFile>& files() const override { return files_; }
  std::vector<PassedOver> passed_over() const override { return passed_over_; }
  std::set<std::string> changed_rules() const override { return changed_rules_; }
  bool lists_images() const override { return true; }
  std::shared_ptr<arrow::Schema> carried_schema() const override { return carried_schema_; }
  std::vector<std::string> columns(size_t /*request*/) const override { return {path_name_}; }
  const std::vector<int64_t>& partition_bytes() const override { return partition_bytes_; }
  std::optional<int64_t> known_rows(size_t partition) const override {
    return starts_.at(partition + 1) - starts_.at(partition);
  }

  std::unique_ptr<RowSource> read(size_t partition, int64_t skip_rows) const override {
    return std::make_unique<Source>(*this, starts_.at(partition) + skip_rows,
                                    starts_.at(partition + 1));
  }

 private:
  struct Source final : RowSource {
    Source(const ImageTable& table, int64_t first, int64_t end)
        : table(table), first(first), end(end) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t /*max_bytes*/) override {
      if (first >= end) return std::nullopt;
      const int64_t count = std::min(max_rows, end - first);
      first += count;
      return table.rows(first - count, first);
    }

    const ImageTable& table;
    int64_t first;
    int64_t end;
  };

  InputRows rows(int64_t first, int64_t end) const {
    const auto column_of = [&](const auto& value_of) -> std::shared_ptr<arrow::Array> {
      arrow::StringBuilder values;
      for (int64_t file = first; file < end; ++file) {
        const std::optional<std::string> value = value_of(file);
        check(value ? values.Append(*value) : values.AppendNull(), files_[file].path);
      }
      return unwrap(values.Finish(), files_[first].path);
    };
    arrow::ArrayVector carried;
    for (const auto& field : carried_schema_->fields()) {
      carried.push_back(column_of([&](int64_t file) { return value_of(file, field->name()); }));
    }
    // The input keeps the bytes of a name that is not UTF-8, so that the file can be opened.
    const RequestedColumns paths{{column_of([&](int64_t file) { return files_[file].path; })}};
    InputRows rows{.carried = arrow::RecordBatch::Make(carried_schema_, end - first, carried),
                   .inputs = std::vector(request_count_, paths),
                   .errors = {},
                   .file = static_cast<size_t>(first)};
    for (int64_t file = first; file < end; ++file) rows.stored_bytes += files_[file].size;
    return rows;
  }

  std::optional<std::string> value_of(int64_t file, const std::string& name) const {
    if (name == path_name_) return escape_invalid_utf8(files_[file].path);
    for (const FileConstant& key : folder_keys_[file]) {
      if (key.value->is_valid && fold_name(key.name) == fold_name(name)) {
        return std::string(static_cast<const arrow::StringScalar&>(*key.value).view());
      }
    }
    return std::nullopt;
  }

  const std::string path_name_ = "path";
  size_t request_count_;
  std::vector<PassedOver> passed_over_;
  std::set<std::string> changed_rules_;
  std::vector<InputFile> files_;
  std::vector<std::vector<FileConstant>> folder_keys_;  ///< By file.
  std::shared_ptr<arrow::Schema> carried_schema_;
  std::vector<int64_t> partition_bytes_;
  std::vector<int64_t> starts_ = {0};  ///< Each partition's first file, and then their number.
};

}  // namespace

std::unique_ptr<InputTable> make_image_table(FoundInput input, const ReadContext& context) {
  if (input.is_pipe) throw UsageError("a pipe cannot hold images; it can hold their paths");
  for (const FoundFile& file : input.files) {
    if (file.format == InputFormat::kImage) continue;
    throw UsageError("--input has both images and the table {}; run them apart", file.file.path);
  }
  return std::make_unique<ImageTable>(std::move(input), context);
}

}  // namespace stoker
