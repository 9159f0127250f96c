#include "stoker/pipeline/packer.h"

#include <algorithm>
#include <limits>

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/arrow_status.h"

namespace stoker {
namespace {

/// Tokens that sequences share are computed again if a batch ends between them. To save one such
/// token, a batch gives up this many of its own, or grows to this many for each.
constexpr int64_t kWorthOfSharedToken = 4;

/// How many of a slice's sequences to add to a batch that has `used` tokens so far.
int sequences_to_take(const Slice& slice, int64_t used, int64_t max_tokens, int64_t max_sequences,
                      int least) {
  const ComputedTokens& computed = slice.rows->computed;
  const auto most = static_cast<int>(std::min<int64_t>(slice.count, max_sequences));
  int best = least;
  int64_t best_worth = least > 0 ? std::numeric_limits<int64_t>::min() : std::min(used, max_tokens);
  used += computed.repeated(slice.first);
  for (int count = 1; count <= most; ++count) {
    const int sequence = slice.first + count - 1;
    const int added = computed.between(sequence, sequence + 1);
    const int64_t saved = count > 1 ? computed.repeated(sequence) : 0;
    used += added;
    const bool is_free = saved > 0 && added == 0;
    if (count > least && !is_free && used > std::max(max_tokens, kWorthOfSharedToken * saved))
      break;
    const int64_t worth =
        std::min(used, max_tokens) - kWorthOfSharedToken * computed.repeated(sequence + 1);
    if (worth < best_worth) continue;
    best = count;
    best_worth = worth;
  }
  return best;
}

/// Tensors of different shapes cannot share a batch.
bool can_join(const Slice& one, const Slice& other) {
  const auto* columns = std::get_if<ColumnBatch>(&one.rows->prepared.sequences);
  return !columns || (*columns)->schema()->Equals(
                         *std::get<ColumnBatch>(other.rows->prepared.sequences)->schema());
}

}  // namespace

void Packer::push(BranchRows& rows) {
  const Slice all{.rows = &rows, .first = 0, .count = rows.prepared.sequence_count()};
  if (backend_.pads) {
    groups_.add(rows);
  } else {
    queue_.push_back(all);
  }
  tokens_ += all.tokens();
  sequences_ += all.count;
}

bool Packer::fills(int count) const {
  return tokens_ >= int64_t{count} * backend_.batch_tokens ||
         sequences_ >= int64_t{count} * backend_.batch_size;
}

std::vector<Slice> Packer::take() { return take(backend_.batch_tokens, backend_.batch_size); }

std::vector<Slice> Packer::take_last() {
  // Below an eighth of a batch, a lane loses more in efficiency than the balance gains.
  const auto share = [this](int64_t left, int64_t full) {
    const int shares = backend_.concurrent_batches.value_or(backend_.lanes);
    return std::clamp(ceil_div(left, shares), ceil_div(full, 8), full);
  };
  return take(share(tokens_, backend_.batch_tokens), share(sequences_, backend_.batch_size));
}

std::vector<Slice> Packer::take(int64_t max_tokens, int64_t max_sequences) {
  std::vector<Slice> slices = backend_.pads ? groups_.take(max_tokens, max_sequences)
                                            : take_in_order(max_tokens, max_sequences);
  for (const Slice& slice : slices) {
    tokens_ -= slice.tokens();
    sequences_ -= slice.count;
  }
  return slices;
}

std::vector<Slice> Packer::take_in_order(int64_t max_tokens, int64_t max_sequences) {
  std::vector<Slice> slices;
  int64_t used = 0;
  while (!queue_.empty()) {
    Slice& next = queue_.front();
    if (!slices.empty() && !can_join(slices.front(), next)) break;
    const int count =
        sequences_to_take(next, used, max_tokens, max_sequences, slices.empty() ? 1 : 0);
    if (count == 0) break;

    slices.push_back({.rows = next.rows, .first = next.first, .count = count});
    used += next.rows->computed.repeated(next.first) + slices.back().tokens();
    max_sequences -= count;
    next.first += count;
    next.count -= count;
    if (next.count > 0) break;
    queue_.pop_front();
  }
  return slices;
}

ModelBatch gather(std::span<const Slice> slices) {
  TokenBatch tokens;
  arrow::RecordBatchVector pieces;
  for (const auto& [rows, first, count] : slices) {
    if (const auto* columns = std::get_if<ColumnBatch>(&rows->prepared.sequences)) {
      pieces.push_back((*columns)->Slice(first, count));
    } else {
      tokens.append(rows->prepared.tokens(), first, count);
    }
  }
  if (pieces.empty()) return tokens;
  if (pieces.size() == 1) return pieces.front();
  return unwrap(arrow::ConcatenateRecordBatches(pieces), "lower --batch-size");
}

ResultSpan outputs_of(const Slice& slice) {
  return slice.rows->outputs.span(slice.rows->prepared.sequences, slice.first, slice.count);
}

void scatter(ModelOutputs& outputs, const ModelBatch& gathered, std::span<const Slice> slices) {
  int first = 0;
  for (const Slice& slice : slices) {
    move_results(outputs.span(gathered, first, slice.count), outputs_of(slice));
    first += slice.count;
  }
}

}  // namespace stoker
