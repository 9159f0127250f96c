#pragma once

// int8 gives a row of inputs 256 steps, and a few channels with large values would take most of
// them. So, as in SmoothQuant, each channel is centred and scaled first, and the weights and the
// bias make up for it.

#include <deque>
#include <vector>

#include "stoker/backend/forward/rows.h"

namespace stoker {

/// The rows that one matmul was given, summed by channel.
struct Moments {
  int rows = 0;
  std::vector<double> sums;
  std::vector<double> squares;

  /// A value that is not finite counts as zero.
  void add(Rows<const float> x);
};

/// The input of each matmul in the calibration batch, in the order in which they were loaded.
struct Calibration {
  std::deque<Moments> inputs;
  int tokens = 0;  ///< In that batch. Until this is set, the matmuls add to `inputs`.
};

/// Writes the Smoothing of each input of a matmul with these `weights`, [outputs, inputs].
void choose_smoothing(const Moments& moments, Rows<const float> weights, float* centres,
                      float* factors);

}  // namespace stoker
