#include "stoker/backend/model_batch.h"

#include <algorithm>

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/arrow_status.h"

namespace stoker {
namespace {

int64_t floats_before(int sequence, const ModelBatch& batch, FloatLayout layout) {
  const int rows = std::get<TokenBatch>(batch).first_result_row(sequence, layout.per_token);
  return int64_t{rows} * layout.width;
}

}  // namespace

int sequence_count(const ModelBatch& batch) {
  if (const auto* tokens = std::get_if<TokenBatch>(&batch)) return tokens->sequences();
  return static_cast<int>(std::get<ColumnBatch>(batch)->num_rows());
}

int token_count(const ModelBatch& batch) {
  const auto* tokens = std::get_if<TokenBatch>(&batch);
  return tokens ? tokens->tokens() : 0;
}

ModelOutputs::ModelOutputs(const std::optional<FloatLayout>& layout, const ModelBatch& batch,
                           std::shared_ptr<arrow::Buffer> spare) {
  if (!layout) {
    values_ = std::vector<SequenceResult>(sequence_count(batch));
    return;
  }
  layout_ = *layout;
  const int64_t bytes =
      floats_before(sequence_count(batch), batch, layout_) * int64_t{sizeof(float)};
  if (!spare || spare->size() < bytes)
    spare = unwrap(arrow::AllocateBuffer(bytes), "a batch's results");
  values_ = std::move(spare);
}

ResultSpan ModelOutputs::span(const ModelBatch& batch, int first, int count, bool blames_rows) {
  if (auto* results = std::get_if<1>(&values_)) {
    return SequenceResults{std::span(*results).subspan(first, count), blames_rows};
  }
  auto* data = floats()->mutable_data_as<float>();
  return std::span(data + floats_before(first, batch, layout_),
                   data + floats_before(first + count, batch, layout_));
}

int64_t ModelOutputs::result_bytes() const {
  if (values_.index() == 0) return layout_.width * int64_t{sizeof(float)};
  const ColumnBatch& sample = results().front().columns;
  if (!sample) return 0;
  return int64_t{sizeof(SequenceResult)} +
         arrow::util::TotalBufferSize(*sample) / sample->num_rows();
}

void move_results(const ResultSpan& from, const ResultSpan& to) {
  if (const auto* floats = std::get_if<0>(&from)) {
    std::ranges::copy(*floats, std::get<0>(to).begin());
  } else {
    std::ranges::move(std::get<1>(from).results, std::get<1>(to).results.begin());
  }
}

}  // namespace stoker
