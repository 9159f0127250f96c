#include "stoker/task/image_task.h"

#include <arrow/array/array_nested.h>
#include <arrow/buffer.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/cancellation.h"
#include "stoker/task/text_column.h"

namespace stoker {
namespace {

/// As much of a path as an error quotes: a column of the wrong kind may hold anything.
constexpr size_t kLongestQuotedPath = 300;

bool holds_strings(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY) {
    return holds_strings(*static_cast<const arrow::DictionaryType&>(type).value_type());
  }
  if (type.id() == arrow::Type::RUN_END_ENCODED) return holds_strings(*type.field(1)->type());
  return arrow::is_string(type.id()) || type.id() == arrow::Type::STRING_VIEW;
}

/// The contents and the paths of a column of any of the three kinds.
class ImageColumn {
 public:
  explicit ImageColumn(const std::shared_ptr<arrow::Array>& column) {
    if (column->type_id() == arrow::Type::STRUCT) {
      const auto& both = static_cast<const arrow::StructArray&>(*column);
      const auto field = [&](const std::string& name) {
        return unwrap(both.GetFlattenedField(both.struct_type()->GetFieldIndex(name)), name);
      };
      contents_ = field("bytes");
      paths_ = field("path");
    } else {
      contents_ = paths_ = std::make_shared<arrow::NullArray>(column->length());
      (holds_strings(*column->type()) ? paths_ : contents_) = column;
    }
    content = make_text_reader(*contents_);
    path = make_text_reader(*paths_);
  }

  TextReader content;
  TextReader path;

 private:
  std::shared_ptr<arrow::Array> contents_;
  std::shared_ptr<arrow::Array> paths_;
};

class ImageTask final : public Task {
 public:
  ImageTask(std::shared_ptr<const Task> task, const Model& model, const DecodeOptions& options,
            ReadImage read)
      : task_(std::move(task)),
        geometry_(model.image->geometry),
        tokens_(model.max_tokens),
        options_(options),
        read_(std::move(read)) {}

  arrow::FieldVector result_fields() const override { return task_->result_fields(); }

  int64_t prepared_row_bytes() const override {
    return static_cast<int64_t>(geometry_.cropped.bytes());
  }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders&) const override {
    return std::make_unique<ImagePreparer>(*this);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    return task_->finish(rows, outputs);
  }

 private:
  struct ImagePreparer final : Preparer {
    explicit ImagePreparer(const ImageTask& task) : task(task) {}
    PreparedRows prepare(const arrow::ArrayVector& inputs) override {
      return task.prepare(inputs.front());
    }
    const ImageTask& task;
  };

  PreparedRows prepare(const std::shared_ptr<arrow::Array>& input) const {
    const ImageColumn column(input);
    std::vector<uint8_t> rgb(geometry_.cropped.bytes());
    PreparedRows rows;
    rows.tokens().pixels.reserve(rgb.size() * (input->length() - input->null_count()));
    for (int64_t row = 0; row < input->length(); ++row) {
      throw_if_thread_cancelled();
      const std::optional<std::string_view> content = column.content(row);
      const std::string_view path = column.path(row).value_or("");
      try {
        if (content || !path.empty()) {
          const std::shared_ptr<arrow::Buffer> file = content ? nullptr : read_(std::string(path));
          decode_image(content ? *content : std::string_view(*file), geometry_, options_, rgb);
          std::ranges::copy(rgb, rows.tokens().add_image(tokens_, rgb.size()).begin());
        }
      } catch (const BadImage& error) {
        rows.errors.push_back({row, fmt::format("{}{}{}", path.substr(0, kLongestQuotedPath),
                                                path.empty() ? "" : ": ", error.what())});
      }
      rows.first_sequence.push_back(rows.tokens().sequences());
    }
    return rows;
  }

  std::shared_ptr<const Task> task_;
  ImageGeometry geometry_;
  int tokens_;
  DecodeOptions options_;
  ReadImage read_;
};

}  // namespace

std::shared_ptr<const Task> with_image_input(std::shared_ptr<const Task> task, const Model& model,
                                             const DecodeOptions& options, ReadImage read) {
  return std::make_shared<ImageTask>(std::move(task), model, options, std::move(read));
}

std::vector<std::string> image_paths(const std::shared_ptr<arrow::Array>& column) {
  const ImageColumn images(column);
  std::vector<std::string> paths;
  for (int64_t row = 0; row < column->length(); ++row) {
    const std::string_view path = images.path(row).value_or("");
    if (!path.empty() && !images.content(row)) paths.emplace_back(path);
  }
  return paths;
}

}  // namespace stoker
