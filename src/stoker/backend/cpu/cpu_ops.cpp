#include "stoker/backend/cpu/cpu_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "stoker/base/arithmetic.h"

namespace stoker::cpu {
namespace {

// A multiple of every kernel's tile, so that only a batch's last block has a short one.
constexpr int kBlockStep = 48;
static_assert(kMaxBlockRows % kBlockStep == 0);

int widest_input(const Transformer& transformer) {
  int widest = std::max({transformer.pooled_width(), transformer.attention().query_size(),
                         transformer.embeddings.patches.inputs()});
  if (transformer.convolution) widest = std::max(widest, transformer.convolution->linear.inputs());
  for (const HeadStep& step : transformer.head) widest = std::max(widest, step.linear.inputs());
  return widest;
}

void add_scaled(const float* x, float factor, int width, float* sum) {
  for (int i = 0; i < width; ++i) sum[i] += factor * x[i];
}

/// Pools the rows of one sequence from `skipped` on, for every mode but kCls.
void pool_sequence(Pooling mode, Rows<const float> tokens, int skipped, float* out) {
  const int width = tokens.width;
  if (mode == Pooling::kMax) {
    std::fill_n(out, width, -std::numeric_limits<float>::infinity());
    for (int t = skipped; t < tokens.count; ++t) {
      for (int i = 0; i < width; ++i) out[i] = std::max(tokens[t][i], out[i]);
    }
    return;
  }

  std::fill_n(out, width, 0.0F);
  if (mode == Pooling::kLast) skipped = std::max(skipped, tokens.count - 1);
  if (mode == Pooling::kMeanOfPatches) skipped = 1;
  float total = 0;
  for (int t = skipped; t < tokens.count; ++t) {
    const auto weight = static_cast<float>(mode == Pooling::kWeightedMean ? t + 1 : 1);
    add_scaled(tokens[t], weight, width, out);
    total += weight;
  }
  if (total == 0) return;
  const float divisor = mode == Pooling::kMeanSqrtLength ? std::sqrt(total) : total;
  for (int i = 0; i < width; ++i) out[i] /= divisor;
}

/// Writes the inputs of Embeddings::patches for token `position` of an image.
void cut_patch(const uint8_t* pixels, int image_width, int side, int position, float* out) {
  const int run = 3 * side;
  if (position == 0) {
    std::fill_n(out, run * side, 0.0F);
    return;
  }
  const int across = image_width / side;
  const std::ptrdiff_t stride = std::ptrdiff_t{3} * image_width;
  const std::ptrdiff_t top = (position - 1) / across;
  const std::ptrdiff_t left = (position - 1) % across;
  const uint8_t* from = pixels + top * side * stride + left * run;
  for (int y = 0; y < side; ++y, from += stride, out += run) {
    for (int i = 0; i < run; ++i) out[i] = static_cast<float>(from[i]) / kMiddleByte - 1;
  }
}

}  // namespace

Ops::Ops(const Kernels& kernels, const Transformer& transformer, int max_tokens, int block_rows,
         Arena& arena)
    : kernels_(kernels),
      block_rows_(std::clamp(block_rows / kBlockStep * kBlockStep, kBlockStep, kMaxBlockRows)),
      vocabulary_size_(transformer.lm_head.outputs()),
      input_(arena, widest_input(transformer)),
      slice_(arena.rows<float>(block_rows_, kSliceColumns)),
      patches_(arena.rows<float>(block_rows_, transformer.embeddings.patches.inputs())),
      slice_input_(arena, kSliceColumns),
      attention_scratch_(arena.allocate<float>(attention_scratch_floats(
          std::min(max_tokens, transformer.max_tokens()), transformer.attention().head_dim,
          transformer.attention().heads / transformer.attention().kv_heads))),
      table_row_(arena.allocate<float>(
          std::max(transformer.hidden_size(), transformer.attention().head_dim) + kLineWords)),
      gathered_(arena.rows<float>(
          shares_prefixes(transformer) ? std::min(max_tokens, transformer.max_tokens()) : 0,
          2 * transformer.attention().kv_size())) {}

void Ops::bind(const TokenBatch& batch, const BatchLayout& layout,
               const Cancellation& cancellation) {
  batch_ = &batch;
  layout_ = &layout;
  cancellation_ = &cancellation;
}

template <class Work>
void Ops::for_each_block(int rows, const Work& work) const {
  const int size = round_up(ceil_div(rows, ceil_div(rows, block_rows_)), kBlockStep);
  for (int first = 0; first < rows; first += size) {
    checkpoint();
    work(first, std::min(size, rows - first));
  }
}

void Ops::embed(const Embeddings& embeddings, Rows<float> hidden, Residual residual) {
  const stoker::Embeddings& tables = embeddings.tables;
  if (embeddings.patches && residual) return embed_images(embeddings, hidden, *residual);
  for (int token = 0; token < hidden.count; ++token) {
    tables.words.read_row(layout_->ids[token], hidden[token]);
    if (tables.scale != 1) {
      for (int i = 0; i < hidden.width; ++i) hidden[token][i] *= tables.scale;
    }
    if (tables.types) {
      tables.types.read_row(batch_->types.empty() ? 0 : batch_->types[token], table_row_);
      add_scaled(table_row_, 1, hidden.width, hidden[token]);
    }
    if (tables.positions) {
      tables.positions.read_row(layout_->positions[token], table_row_);
      add_scaled(table_row_, 1, hidden.width, hidden[token]);
    }
    // A norm that is not the embeddings' own is the first layer's, which the residual passes by.
    const Rows<float> row = hidden.slice(token, 1);
    if (tables.norm) kernels_.norm(embeddings.norm, row, row);
    if (residual) copy(row, residual->slice(token, 1));
    if (!tables.norm) kernels_.norm(embeddings.norm, row, row);
  }
}

void Ops::embed_images(const Embeddings& embeddings, Rows<float> hidden, Rows<float> residual) {
  const stoker::Embeddings& tables = embeddings.tables;
  for_each_block(hidden.count, [&](int first, int count) {
    for (int token = first; token < first + count; ++token) {
      cut_patch(batch_->images(token / tables.positions.rows, 1).data(), embeddings.image.width,
                tables.patch_size, layout_->positions[token], patches_[token - first]);
      tables.positions.read_row(layout_->positions[token], residual[token]);
    }
    project_add_norm(patches_.slice(0, count), embeddings.patches, {embeddings.norm},
                     hidden.slice(first, count), residual.slice(first, count));
  });
}

Rows<float> Ops::start_sum(const Norms& norms, Rows<float> hidden, Rows<float> residual) {
  if (!norms.output) return residual;
  for (int row = 0; row < hidden.count; ++row) std::fill_n(hidden[row], hidden.width, 0.0F);
  return hidden;
}

void Ops::finish_sum(const Norms& norms, Rows<float> hidden, Rows<float> residual) const {
  for (int row = 0; norms.output && row < hidden.count; ++row) {
    kernels_.norm(*norms.output, hidden.slice(row, 1), hidden.slice(row, 1));
    add_scaled(hidden[row], 1, hidden.width, residual[row]);
  }
  kernels_.norm(norms.sum, residual, hidden);
}

void Ops::project(Rows<const float> x, const Linear& linear, Rows<float> y, Activation activation) {
  for_each_block(x.count, [&](int first, int count) {
    linear->load(x.slice(first, count), input_);
    linear->multiply(input_, activation, Merge::kReplace, y.slice(first, count));
  });
}

void Ops::project_heads(Rows<const float> x, const Linear& linear, const Attention& attention,
                        Queries which, Rows<float> y, int query_columns) {
  project(x, linear, y);
  if (!attention.rope) return;
  const Tensor& table = attention.rope->table;
  const auto turn = [&](const Norm& norm, float* heads, int columns) {
    kernels_.rope(norm, table_row_, {heads, columns / table.columns, table.columns, table.columns});
  };
  for (int row = 0; row < y.count; ++row) {
    const int token = which == Queries::kEveryToken ? row : layout_->pooled_tokens[row];
    table.read_row(layout_->positions[token], table_row_);
    turn(attention.query_norm, y[row], query_columns);
    turn(attention.key_norm, y[row] + query_columns, (y.width - query_columns) / 2);
  }
}

void Ops::attend(const Attention& attention, Rows<const float> queries, Rows<const float> keys,
                 Rows<const float> values, Queries which, Rows<float> context) {
  const bool pooled = which == Queries::kPooledToken;
  gathered_rows_.clear();
  for (int index = 0; index < std::ssize(layout_->segments); ++index) {
    const Segment& segment = layout_->segments[index];
    if (segment.rows == 0) continue;
    checkpoint();
    const int first_query = pooled ? segment.first_pooled : segment.first_row;
    const int query_count = pooled ? segment.pooled : segment.rows;
    const int first_row = pooled ? layout_->pooled_tokens[first_query] : segment.first_row;
    AttentionProblem problem{.queries = queries.slice(first_query, query_count),
                             .keys = keys.slice(segment.first_row, segment.rows),
                             .values = values.slice(segment.first_row, segment.rows),
                             .context = context.slice(first_query, query_count),
                             .position = segment.position + first_row - segment.first_row,
                             .params = attention.params,
                             .scratch = attention_scratch_};
    if (segment.position > 0) {
      gather(index, keys, values);
      const Rows<const float> sequence = gathered_.slice(0, segment.position + segment.rows);
      problem.keys = sequence.columns(0, keys.width);
      problem.values = sequence.columns(keys.width, keys.width);
    }
    kernels_.attend(problem);
  }
}

void Ops::gather(int segment, Rows<const float> keys, Rows<const float> values) {
  const Segment& last = layout_->segments[segment];
  gathered_rows_.resize(last.position + last.rows, -1);
  for (int position = last.position + last.rows - 1; position >= 0; --position) {
    const int row = layout_->row_at(segment, position);
    // A row stands for all the tokens before it, too.
    if (std::exchange(gathered_rows_[position], row) == row) break;
    std::copy_n(values[row], values.width, std::copy_n(keys[row], keys.width, gathered_[position]));
  }
}

void Ops::project_add_norm(Rows<const float> x, const Linear& linear, const Norms& norms,
                           Rows<float> hidden, Residual residual) {
  for_each_block(x.count, [&](int first, int count) {
    const Rows<float> block = hidden.slice(first, count);
    const Rows<float> stream = residual.value_or(hidden).slice(first, count);
    linear->load(x.slice(first, count), input_);
    linear->multiply(input_, Activation::kIdentity, Merge::kAdd, start_sum(norms, block, stream));
    finish_sum(norms, block, stream);
  });
}

void Ops::mlp_add_norm(const Mlp& mlp, const Norms& norms, Rows<float> hidden, Residual residual) {
  for_each_block(hidden.count, [&](int first, int count) {
    const Rows<float> block = hidden.slice(first, count);
    const Rows<float> stream = residual.value_or(hidden).slice(first, count);
    mlp.slices.front().activated->load(block, input_);
    const Rows<float> sum = start_sum(norms, block, stream);
    for (const Mlp::Slice& slice : mlp.slices) {
      const Rows<float> inner = slice_.slice(0, count).columns(0, slice.columns);
      if (slice.up) slice.up->multiply(input_, Activation::kIdentity, Merge::kReplace, inner);
      slice.activated->multiply(input_, mlp.activation,
                                slice.up ? Merge::kMultiply : Merge::kReplace, inner);
      slice.down->load(inner, slice_input_);
      slice.down->multiply(slice_input_, Activation::kIdentity, Merge::kAdd, sum);
    }
    finish_sum(norms, block, stream);
  });
}

void Ops::convolve(Rows<const float> hidden, const Linear& linear, Activation activation,
                   Rows<float> im2col, Rows<float> y) {
  for (int s = 0; s < batch_->sequences(); ++s) {
    const int start = batch_->offsets[s];
    const int end = batch_->offsets[s + 1];
    for (int token = start; token < end; ++token) {
      float* out = im2col[token];
      for (int other = token - 1; other <= token + 1; ++other) {
        out = other < start || other == end ? std::fill_n(out, hidden.width, 0.0F)
                                            : std::copy_n(hidden[other], hidden.width, out);
      }
    }
  }
  project(im2col, linear, y, activation);
}

void Ops::add_norm(Rows<const float> x, const Norm& norm, Rows<float> hidden) const {
  for (int row = 0; row < x.count; ++row) add_scaled(x[row], 1, x.width, hidden[row]);
  kernels_.norm(norm, hidden, hidden);
}

void Ops::take_pooled(Rows<const float> hidden, Rows<float> pooled) const {
  for (int s = 0; s < pooled.count; ++s) {
    std::copy_n(hidden[layout_->pooled_tokens[s]], hidden.width, pooled[s]);
  }
}

void Ops::pool(Pooling mode, Rows<const float> hidden, Rows<float> pooled) const {
  if (mode == Pooling::kCls) return take_pooled(hidden, pooled);
  for (int s = 0; s < pooled.count; ++s) {
    pool_sequence(mode, hidden.slice(batch_->offsets[s], batch_->length(s)),
                  batch_->unpooled_tokens, pooled[s]);
  }
}

void Ops::copy(Rows<const float> x, Rows<float> y) {
  for (int row = 0; row < x.count; ++row) std::copy_n(x[row], x.width, y[row]);
}

void Ops::project_head(Rows<const float> x, const HeadLinear& head, Rows<float> y) {
  for_each_block(x.count, [&](int first, int count) {
    head.linear->load(x.slice(first, count), input_);
    head.linear->multiply(input_, head.activation, Merge::kReplace, y.slice(first, count));
    if (head.norm) kernels_.norm(*head.norm, y.slice(first, count), y.slice(first, count));
  });
}

void Ops::score(Rows<const float> x, const LmHead& head, Rows<float> y) {
  const std::vector<ScoredToken>& targets = layout_->targets;
  std::vector<float> logits(targets.size());
  std::vector<LogSumExp> normalizers(x.count);
  for_each_block(x.count, [&](int first, int count) {
    head.front()->load(x.slice(first, count), input_);
    for (int id = 0; id < vocabulary_size_; id += kSliceColumns) {
      const Rows<float> slice =
          slice_.slice(0, count).columns(0, std::min(kSliceColumns, vocabulary_size_ - id));
      head[id / kSliceColumns]->multiply(input_, Activation::kIdentity, Merge::kReplace, slice);
      kernels_.add_exponentials(slice, &normalizers[first]);
      for (size_t i = 0; i < targets.size(); ++i) {
        const int row = targets[i].pooled - first;
        const int column = targets[i].id - id;
        if (row >= 0 && row < count && column >= 0 && column < slice.width)
          logits[i] = slice[row][column];
      }
    }
  });
  for (int s = 0; s < y.count; ++s) {
    y[s][0] = 0;
    for (int i = layout_->target_offsets[s]; i < layout_->target_offsets[s + 1]; ++i) {
      const auto [largest, sum] = normalizers[targets[i].pooled];
      y[s][0] += logits[i] - largest - std::log(sum);
    }
  }
}

void Ops::normalize(Rows<float> x) {
  for (int s = 0; s < x.count; ++s) {
    float* row = x[s];
    double squares = 0;
    for (int i = 0; i < x.width; ++i) squares += static_cast<double>(row[i]) * row[i];
    // PyTorch's floor, which leaves a zero vector as it is.
    const auto factor = static_cast<float>(1 / std::max(std::sqrt(squares), 1e-12));
    for (int i = 0; i < x.width; ++i) row[i] *= factor;
  }
}

}  // namespace stoker::cpu
