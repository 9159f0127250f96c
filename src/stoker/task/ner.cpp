#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/buffer.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/finite.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/entities.h"
#include "stoker/task/result_columns.h"
#include "stoker/task/text_column.h"
#include "stoker/task/text_preparer.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

constexpr std::string_view kGatheringEntities =
    "cannot gather entities; lower --max-records-per-batch";

std::shared_ptr<arrow::DataType> entities_type() {
  return arrow::list(
      arrow::struct_({arrow::field("text", arrow::utf8()), arrow::field("label", arrow::utf8()),
                      arrow::field("confidence", arrow::float32()),
                      arrow::field("start", arrow::int32()), arrow::field("end", arrow::int32())}));
}

arrow::Status append_entities(const std::vector<Entity>& entities, arrow::ListBuilder& lists) {
  auto& items = static_cast<arrow::StructBuilder&>(*lists.value_builder());
  arrow::Status status = lists.Append();
  for (const Entity& entity : entities) {
    status &= items.Append();
    status &= static_cast<arrow::StringBuilder*>(items.field_builder(0))->Append(entity.text);
    status &= static_cast<arrow::StringBuilder*>(items.field_builder(1))->Append(entity.label);
    status &= static_cast<arrow::FloatBuilder*>(items.field_builder(2))->Append(entity.confidence);
    status &= static_cast<arrow::Int32Builder*>(items.field_builder(3))->Append(entity.start);
    status &= static_cast<arrow::Int32Builder*>(items.field_builder(4))->Append(entity.end);
  }
  return status;
}

class NerTask final : public Task {
 public:
  NerTask(std::shared_ptr<const Model> model, const TaskOptions& options)
      : model_(std::move(model)),
        tags_(read_tags(model_->classifier.labels)),
        reading_{.window_overlap = choose_window_overlap(*model_, options), .with_spans = true} {}

  arrow::FieldVector result_fields() const override {
    return {arrow::field("entities", entities_type())};
  }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const override {
    return make_text_preparer(*model_, encoders, reading_);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    const TextReader read = make_text_reader(*rows.texts);
    const auto builder = unwrap(arrow::MakeBuilder(entities_type()), kGatheringEntities);
    auto& lists = static_cast<arrow::ListBuilder&>(*builder);
    FinishedRows finished;
    std::vector<TaggedToken> tokens;
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const bool was_run = rows.has_sequences(row);
      if (was_run && gather_tokens(rows, row, outputs.floats()->span_as<float>(), tokens)) {
        check(append_entities(find_entities(*read(row), tokens, tags_), lists), kGatheringEntities);
        continue;
      }
      if (was_run) finished.errors.push_back({row, kNotFinite});
      check(lists.AppendNull(), kGatheringEntities);
    }
    finished.columns = {unwrap(builder->Finish(), kGatheringEntities)};
    return finished;
  }

 private:
  /// Each token of the row's text once, from the window in which it is farthest from an edge.
  /// Words are grouped only after this, so no edge can split or repeat an entity. False if a logit
  /// is not finite.
  bool gather_tokens(const PreparedRows& rows, int64_t row, std::span<const float> logits,
                     std::vector<TaggedToken>& tokens) const {
    const size_t width = model_->output_width;
    const int overlap = reading_.window_overlap.value_or(0);
    const int first = rows.first_sequence[row];
    const int last = rows.first_sequence[row + 1] - 1;
    tokens.clear();
    for (int window = first; window <= last; ++window) {
      const int begin = rows.tokens().offsets[window] +
                        model_->tokenizer->leading_special_tokens() +
                        (window > first ? overlap / 2 : 0);
      const int end = rows.tokens().offsets[window + 1] -
                      model_->tokenizer->trailing_special_tokens() -
                      (window < last ? overlap - overlap / 2 : 0);
      for (int token = begin; token < end; ++token) {
        tokens.push_back({rows.spans[token], logits.subspan(token * width, width)});
        if (!all_finite(tokens.back().logits)) return false;
      }
    }
    return true;
  }

  std::shared_ptr<const Model> model_;
  std::vector<Tag> tags_;
  TextReading reading_;
};

}  // namespace

std::shared_ptr<const Task> make_ner_task(std::shared_ptr<const Model> model,
                                          const TaskOptions& options) {
  return std::make_shared<NerTask>(std::move(model), options);
}

}  // namespace stoker
