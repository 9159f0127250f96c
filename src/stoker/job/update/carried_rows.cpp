#include "stoker/job/update/carried_rows.h"

#include <algorithm>
#include <numeric>

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/take_rows.h"
#include "stoker/base/transformed.h"
#include "stoker/job/update/file_comparison.h"
#include "stoker/job/update/part_reader.h"

namespace stoker {
namespace {

/// The error column, less the reasons of the `retries`, which are in row order.
std::shared_ptr<arrow::Array> without_reasons(const arrow::Array& errors,
                                              const std::vector<Retry>& retries) {
  constexpr std::string_view kSeparator = "; ";
  const auto& texts = static_cast<const arrow::StringArray&>(errors);
  arrow::StringBuilder others;
  for (int64_t row = 0; row < texts.length(); ++row) {
    std::string text = fmt::format("{0}{1}{0}", kSeparator, texts.GetView(row));
    for (const Retry& retry : std::ranges::equal_range(retries, row, {}, &Retry::row)) {
      const size_t at = text.rfind(fmt::format("{0}{1}{0}", kSeparator, retry.reason));
      if (at != std::string::npos) text.erase(at, kSeparator.size() + retry.reason.size());
    }
    text.resize(std::max(text.size(), 2 * kSeparator.size()) - kSeparator.size());
    check(others.Append(text.substr(kSeparator.size())), "the error column");
  }
  return unwrap(others.Finish(), "the error column");
}

/// A column that names the images of one model's `retries`, which are in row order.
std::shared_ptr<arrow::Array> images_of(const std::vector<Retry>& retries, size_t model,
                                        int64_t rows) {
  constexpr std::string_view kSubject = "the images to try again";
  arrow::StringBuilder paths;
  for (const Retry& retry : retries) {
    if (retry.model != model) continue;
    check(paths.AppendNulls(retry.row - paths.length()), kSubject);
    check(paths.Append(retry.image), kSubject);
  }
  check(paths.AppendNulls(rows - paths.length()), kSubject);
  return unwrap(paths.Finish(), kSubject);
}

class CarriedSource final : public TracedSource {
 public:
  CarriedSource(const CarriedContext& context, std::span<const StoredPart> parts)
      : context_(context), parts_(parts), fields_(context.plan.table.carried_fields()) {
    const TableDescription& table = context.plan.table;
    for (const StoredModel& model : table.models) {
      models_.push_back({.before = context.before.find_model(model),
                         .inputs = find_model_inputs(fields_, model.columns)});
    }
    // The pipeline moves a carried error column into its own.
    fields_.push_back(table.schema->fields().back());
    carried_schema_ = arrow::schema(fields_);
    for (size_t index = 0; index < models_.size(); ++index) {
      CarriedModel& model = models_[index];
      if (!model.before) continue;
      const arrow::FieldVector stored = context.before.result_fields(*model.before);
      for (const auto& field : table.result_fields(index)) {
        const size_t place = model.results.size();
        model.results.push_back(static_cast<int>(fields_.size()));
        fields_.push_back(field->WithName(stored.at(place)->name()));
      }
    }
  }

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    while (!parts_.empty()) {
      throw_if_thread_cancelled();
      std::shared_ptr<arrow::RecordBatch> batch;
      try {
        if (!reader_) open(parts_.front());
        batch = reader_->next(max_rows, max_bytes);
      } catch (const StoredValueMisfit&) {
        throw;
      } catch (const InputError& fault) {
        throw OutputError("{}; if that part is damaged, restore or remove it", fault.what());
      }
      if (!batch) {
        reader_.reset();
        parts_ = parts_.subspan(1);
        continue;
      }
      std::vector<int64_t> live;
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        if (files_.at(position_ + row) != kDroppedFile) live.push_back(row);
      }
      std::optional<InputRows> rows;
      if (!live.empty()) rows = take(*batch, live);
      position_ += batch->num_rows();
      if (rows) return rows;
    }
    return std::nullopt;
  }

  RowOrigins trace(InputRows& /*rows*/) override { return std::move(origins_); }

 private:
  struct CarriedModel {
    std::optional<size_t> before;                   ///< Its place among the parts' models.
    std::optional<std::vector<ColumnPath>> inputs;  ///< Nothing unless they are carried.
    std::vector<int> results = {};                  ///< Indices into `fields_`.
    std::vector<InputKey> keys = {};                ///< Of the open part.
  };

  void open(const StoredPart& part) {
    Storage& storage = *context_.storage;
    const std::string path = join_path(context_.folder, part.path);
    PartRecord record;
    try {
      record = read_part_record(storage, path);
      if (record.rows != part.rows) throw OutputError("it has other rows than it had");
    } catch (const OutputError& fault) {
      throw OutputError("{}: {}; restore or remove it", path, fault.what());
    }
    const bool has_keys = read_part_index(storage, path, record).has_value();
    for (CarriedModel& model : models_) {
      model.keys = model.before && has_keys ? read_part_keys(storage, path, record, *model.before)
                                            : std::vector<InputKey>(part.rows);
    }
    files_ = part.row_files();
    position_ = 0;
    reader_.emplace(context_.storage, context_.folder, part.path).select(fields_);
  }

  InputRows take(const arrow::RecordBatch& batch, const std::vector<int64_t>& live) {
    const StoredPart& part = parts_.front();
    const auto pick = [&](const auto& values) {
      return transformed(live, [&](int64_t row) { return values[position_ + row]; });
    };
    arrow::ArrayVector columns = batch.columns();
    if (std::ssize(live) < batch.num_rows()) {
      for (auto& column : columns) column = take_rows(column, live);
    }
    origins_ = {.files = pick(files_)};
    for (const CarriedModel& model : models_) origins_.keys.push_back(pick(model.keys));

    std::vector<Retry> due;
    for (int64_t row = 0; row < std::ssize(live) && !part.retries.empty(); ++row) {
      for (Retry retry :
           std::ranges::equal_range(part.retries, position_ + live[row], {}, &Retry::row)) {
        const auto model = std::ranges::find(models_, retry.model, &CarriedModel::before);
        if (model == models_.end()) continue;
        retry.row = row;
        retry.model = model - models_.begin();
        const bool is_due = retry.image.empty()
                                ? model->inputs && context_.plan.files[origins_.files[row]].is_kept
                                : has_new_image(retry, *image_storage_);
        (is_due ? due : origins_.retries).push_back(std::move(retry));
      }
    }

    InputRows rows{.carried = {},
                   .inputs = {},
                   .errors = {},
                   .stored_bytes = multiply_divide(part.size, batch.num_rows(), part.rows)};
    for (size_t model = 0; model < models_.size(); ++model)
      rows.inputs.push_back(request_of(model, columns, due));
    columns.resize(carried_schema_->num_fields());
    if (!due.empty()) columns.back() = without_reasons(*columns.back(), due);
    rows.carried = arrow::RecordBatch::Make(carried_schema_, std::ssize(live), std::move(columns));
    return rows;
  }

  RequestedColumns request_of(size_t index, const arrow::ArrayVector& columns,
                              const std::vector<Retry>& due) {
    const CarriedModel& model = models_[index];
    RequestedColumns request{
        model.inputs ? model_inputs(context_.plan.table.models[index], columns, *model.inputs)
                     : arrow::ArrayVector{images_of(due, index, origins_.rows())}};
    if (!model.before) {
      context_.hasher.add_keys(index, request, origins_);
      return request;
    }
    std::vector<int64_t>& stored = request.stored.rows;
    stored.resize(origins_.rows());
    std::iota(stored.begin(), stored.end(), 0);
    for (const Retry& retry : due) {
      if (retry.model != index) continue;
      stored[retry.row] = -1;
      RowOrigins one;
      context_.hasher.add_keys(
          index,
          {transformed(request.columns,
                       [&](const auto& each) { return each->Slice(retry.row, 1); })},
          one);
      origins_.keys[index][retry.row] = one.keys[index].front();
      for (Retry& image : one.retries)
        origins_.retries.emplace_back(std::move(image)).row = retry.row;
    }
    const bool has_all = std::erase(stored, -1) == 0;
    for (const int column : model.results)
      request.stored.columns.push_back(has_all ? columns[column]
                                               : take_rows(columns[column], stored));
    return request;
  }

  const CarriedContext context_;
  std::span<const StoredPart> parts_;  ///< The first is the open one.
  arrow::FieldVector fields_;          ///< The carried columns, the error column and the results.
  std::shared_ptr<arrow::Schema> carried_schema_;
  std::vector<CarriedModel> models_;
  std::shared_ptr<Storage> image_storage_ = make_storage();

  std::optional<PartReader> reader_;
  std::vector<int> files_;  ///< By row of the open part.
  int64_t position_ = 0;
  RowOrigins origins_;  ///< Of the latest rows.
};

}  // namespace

std::unique_ptr<TracedSource> read_carried_rows(const CarriedContext& context,
                                                std::span<const StoredPart> parts) {
  return std::make_unique<CarriedSource>(context, parts);
}

}  // namespace stoker
