#include "stoker/backend/static_backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/weighted_rows.h"
#include "stoker/model/static_model.h"

namespace stoker {
namespace {

constexpr int kStaticBatchTokens = 8192;
constexpr int kStaticBatchSize = 512;

/// A long text is summed in blocks, so that rounding errors do not grow with all of its length.
constexpr size_t kTokensInBlock = 1024;

struct StaticTable {
  std::vector<StaticEmbeddings::Token> tokens;
  std::vector<float> rows;
  size_t width;
  bool normalizes;
  InstructionSet instruction_set;
};

double sum_of_squares(std::span<const float> values) {
  // One sum would wait for each addition.
  std::array<double, 8> sums = {};
  size_t at = 0;
  for (; at + sums.size() <= values.size(); at += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += double{values[at + i]} * values[at + i];
  }
  double total = 0;
  for (const double value : values.subspan(at)) total += value * value;
  for (const double sum : sums) total += sum;
  return total;
}

class StaticLane final : public Lane {
 public:
  explicit StaticLane(const StaticTable& table)
      : table_(table), sum_rows_(sum_rows_for(table.instruction_set)), block_sum_(table.width) {}

  void run(const ModelBatch& input, const ResultSpan& output,
           const Cancellation& cancellation) override {
    const auto& batch = std::get<TokenBatch>(input);
    const auto results = std::get<std::span<float>>(output);
    const cpu::FlushSubnormals flush;
    for (int s = 0; s < batch.sequences(); ++s) {
      embed(batch.sequence(s), results.subspan(s * table_.width, table_.width), cancellation);
    }
  }

 private:
  void embed(std::span<const int32_t> ids, std::span<float> out, const Cancellation& cancellation) {
    size_t count = 0;
    for (size_t at = 0; at < ids.size(); at += kTokensInBlock) {
      const auto block = ids.subspan(at, std::min(kTokensInBlock, ids.size() - at));
      count += sum_tokens(block, at == 0 ? out : std::span(block_sum_));
      if (at == 0) continue;
      for (size_t i = 0; i < out.size(); ++i) out[i] += block_sum_[i];
      cancellation.throw_if_requested();
    }
    const double divisor =
        table_.normalizes ? std::sqrt(sum_of_squares(out)) : static_cast<double>(count);
    if (divisor == 0) return;
    const auto scale = static_cast<float>(1 / divisor);
    for (float& value : out) value *= scale;
  }

  /// Returns how many of the tokens count.
  size_t sum_tokens(std::span<const int32_t> ids, std::span<float> sum) {
    size_t count = 0;
    for (const int32_t id : ids) {
      const auto [row, weight] = table_.tokens[id];
      if (row == StaticEmbeddings::kLeftOut) continue;
      rows_[count] = {&table_.rows[row * table_.width], weight};
      __builtin_prefetch(rows_[count++].values);
    }
    sum_rows_(std::span(rows_).first(count), sum);
    return count;
  }

  const StaticTable& table_;
  SumRows sum_rows_;
  std::array<WeightedRow, kTokensInBlock> rows_ = {};
  std::vector<float> block_sum_;
};

class StaticBackend final : public Backend {
 public:
  StaticBackend(std::shared_ptr<const StaticTable> table, const BackendOptions& options)
      : table_(std::move(table)) {
    info_.device = "cpu";
    info_.processor = cpu::processor_name();
    info_.instruction_set = name_of(table_->instruction_set);
    info_.most_lanes = thread_count(options);
    info_.lanes = options.lanes.value_or(info_.most_lanes);
    info_.batch_tokens = options.batch_tokens.value_or(kStaticBatchTokens);
    info_.batch_size = std::min(info_.batch_tokens, options.batch_size.value_or(kStaticBatchSize));
    info_.floats = {static_cast<int>(table_->width), false};
  }

  std::unique_ptr<Lane> open_lane(int) const override {
    return std::make_unique<StaticLane>(*table_);
  }

  std::shared_ptr<const Backend> rearranged(const BackendOptions& options) const override {
    return std::make_shared<StaticBackend>(table_, options);
  }

 private:
  std::shared_ptr<const StaticTable> table_;
};

}  // namespace

std::shared_ptr<const Backend> make_static_backend(const Model& model,
                                                   const BackendOptions& options) {
  const InstructionSet instruction_set = cpu::choose_instruction_set(options.instruction_set);
  const StaticEmbeddings& embeddings = *model.static_embeddings;
  StaticTable table{embeddings.tokens, embeddings.read_table(),
                    static_cast<size_t>(model.output_width), model.embedding.normalizes,
                    instruction_set};
  return std::make_shared<StaticBackend>(std::make_shared<const StaticTable>(std::move(table)),
                                         options);
}

}  // namespace stoker
