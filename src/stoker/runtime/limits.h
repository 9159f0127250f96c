#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "stoker/backend/backend.h"
#include "stoker/options/options.h"

namespace stoker {

/// How much a pipeline may do and hold at once. Every count is at least 1.
struct PipelineLimits {
  int threads = 1;   ///< Cores in use at once, by all stages of all runs.
  int workers = 1;   ///< Batches being prepared at once.
  int prefetch = 1;  ///< Reading pauses while this many model batches are ready.
  int max_records_per_batch = 1;

  /// Bytes of rows, tokens and results between a run's sources and sinks. One batch may exceed it.
  int64_t memory_limit = 1;

  /// Bytes of results that a run keeps, over all its models, for rows that repeat.
  int64_t reuse_bytes = 0;

  /// The most sources open at once, and the most sinks being written at once.
  int open_streams = 1;

  /// How long a part-filled batch waits for rows from a stalled source.
  double patience_seconds = 0.05;
};

/// What each row becomes, for a model that takes images.
struct ImageCost {
  int tokens = 0;
  int64_t bytes = 0;
};

/// What the limits must allow for, of one model.
struct ModelLoad {
  BackendInfo backend;
  std::optional<ImageCost> image = {};
};

/// The limits that `options` give, with the rest derived from the machine and the models.
PipelineLimits derive_limits(const RuntimeOptions& options, std::span<const ModelLoad> models);

}  // namespace stoker
