#pragma once

// RoPE tables. Each step is rounded to single precision as transformers rounds it, which at
// position 8,000 moves an angle by more than the error that we allow ourselves.

#include "stoker/model/json_value.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// `rope_theta` in `parameters`, or else the key of config.json that held it before transformers 5.
double read_rope_theta(const JsonValue& parameters, const JsonValue& older, double otherwise);

/// The unscaled table for the heads and the `max_tokens` of `transformer`, which keeps it.
Rope make_rope(double theta, Transformer& transformer);

/// One kind of layer's RoPE, as config.json gives it.
struct RopeSettings {
  JsonValue parameters;  ///< `rope_parameters` or `rope_scaling`; may be absent.
  double theta;
  JsonValue trained_length;  ///< Of the model before it was scaled; absent if it is the same.
  JsonValue truncate;        ///< YaRN's.
};

/// Likewise, scaled as `rope_type` says. Throws ModelError for a type that is not supported.
Rope make_scaled_rope(const JsonValue& config, const RopeSettings& settings,
                      Transformer& transformer);

}  // namespace stoker
