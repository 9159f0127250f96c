#include "stoker/task/picture_task.h"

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
class PictureColumn {
 public:
  explicit PictureColumn(const std::shared_ptr<arrow::Array>& column) {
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

class PictureTask final : public Task {
 public:
  PictureTask(std::shared_ptr<const Task> task, const Model& model, const DecodeOptions& options,
              ReadPicture read)
      : task_(std::move(task)),
        framing_(model.picture->framing),
        tokens_(model.max_tokens),
        options_(options),
        read_(std::move(read)) {}

  arrow::FieldVector result_fields() const override { return task_->result_fields(); }

  std::unique_ptr<Preparer> make_preparer() const override {
    return std::make_unique<PicturePreparer>(*this);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    return task_->finish(rows, outputs);
  }

 private:
  struct PicturePreparer final : Preparer {
    explicit PicturePreparer(const PictureTask& task) : task(task) {}
    PreparedRows prepare(const arrow::ArrayVector& inputs) override {
      return task.prepare(inputs.front());
    }
    const PictureTask& task;
  };

  PreparedRows prepare(const std::shared_ptr<arrow::Array>& input) const {
    const PictureColumn column(input);
    std::vector<uint8_t> rgb(framing_.cropped.bytes());
    PreparedRows rows;
    rows.sequences.pixels.reserve(rgb.size() * (input->length() - input->null_count()));
    for (int64_t row = 0; row < input->length(); ++row) {
      throw_if_thread_cancelled();
      const std::optional<std::string_view> content = column.content(row);
      const std::string_view path = column.path(row).value_or("");
      try {
        if (content || !path.empty()) {
          const std::shared_ptr<arrow::Buffer> file = content ? nullptr : read_(std::string(path));
          decode_picture(content ? *content : std::string_view(*file), framing_, options_, rgb);
          std::ranges::copy(rgb, rows.sequences.add_picture(tokens_, rgb.size()).begin());
        }
      } catch (const BadPicture& error) {
        rows.errors.push_back({row, fmt::format("{}{}{}", path.substr(0, kLongestQuotedPath),
                                                path.empty() ? "" : ": ", error.what())});
      }
      rows.first_sequence.push_back(rows.sequences.sequences());
    }
    return rows;
  }

  std::shared_ptr<const Task> task_;
  Framing framing_;
  int tokens_;
  DecodeOptions options_;
  ReadPicture read_;
};

}  // namespace

std::shared_ptr<const Task> with_picture_input(std::shared_ptr<const Task> task, const Model& model,
                                               const DecodeOptions& options, ReadPicture read) {
  return std::make_shared<PictureTask>(std::move(task), model, options, std::move(read));
}

std::vector<std::string> picture_paths(const std::shared_ptr<arrow::Array>& column) {
  const PictureColumn pictures(column);
  std::vector<std::string> paths;
  for (int64_t row = 0; row < column->length(); ++row) {
    const std::string_view path = pictures.path(row).value_or("");
    if (!path.empty() && !pictures.content(row)) paths.emplace_back(path);
  }
  return paths;
}

}  // namespace stoker
