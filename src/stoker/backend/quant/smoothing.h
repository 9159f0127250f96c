#pragma once

// int8 gives a row of inputs 256 steps, and a few channels with large values would take most of
// them. So each channel is centred and scaled first, and the weights and the bias make up for it.

#include <deque>
#include <memory>
#include <vector>

#include "stoker/backend/cpu/matmul.h"

namespace stoker::cpu {

/// The rows that one matmul was given, summed by channel.
struct Moments {
  int rows = 0;
  std::vector<double> sums;
  std::vector<double> squares;
};

/// What each matmul's input looked like in one batch, in the order in which they were loaded.
struct Calibration {
  std::deque<Moments> inputs;
  int tokens = 0;  ///< In that batch. Until this is set, the matmuls add to `inputs`.
};

/// `matmul`, which adds its inputs to `moments` while the calibration is open. Both must outlive
/// it.
std::unique_ptr<const Matmul> observed(std::unique_ptr<const Matmul> matmul,
                                       const Calibration& calibration, Moments& moments);

/// For a matmul with these `weights`, [outputs, inputs].
Smoothing choose_smoothing(const Moments& moments, Rows<const float> weights, Arena& arena);

}  // namespace stoker::cpu
