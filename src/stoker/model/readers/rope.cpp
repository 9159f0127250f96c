#include "stoker/model/readers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

namespace stoker {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// For each pair of a head's values, the positions that turn it by one radian.
std::vector<float> positions_per_radian(double theta, int head_dim) {
  std::vector<float> positions(head_dim / 2);
  for (int pair = 0; pair < head_dim / 2; ++pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_dim);
    positions[pair] = std::pow(static_cast<float>(theta), exponent);
  }
  return positions;
}

std::vector<float> unscaled_frequencies(double theta, int head_dim) {
  std::vector<float> frequencies = positions_per_radian(theta, head_dim);
  for (float& frequency : frequencies) frequency = 1 / frequency;
  return frequencies;
}

Rope tabulate(const std::vector<float>& frequencies, float amplitude, Transformer& transformer) {
  const size_t pairs = frequencies.size();
  std::vector<float> table(2 * pairs * transformer.max_tokens());
  for (int position = 0; position < transformer.max_tokens(); ++position) {
    float* row = &table[2 * pairs * position];
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(position) * frequencies[pair];
      row[pair] = std::cos(angle) * amplitude;
      row[pairs + pair] = std::sin(angle) * amplitude;
    }
  }
  return {transformer.keep(std::move(table), transformer.max_tokens())};
}

double positive_number(const JsonValue& setting) {
  if (setting.as_number() <= 0) setting.fail("must be above 0");
  return setting.as_number();
}

/// Slows the pairs that turned fewer than `low_freq_factor` times in training, keeps those that
/// turned more than `high_freq_factor` times, and blends those between.
void scale_as_llama3(const JsonValue& parameters, int trained, std::vector<float>& frequencies) {
  const auto factor = static_cast<float>(positive_number(parameters["factor"]));
  const double low = positive_number(parameters["low_freq_factor"]);
  const double high = positive_number(parameters["high_freq_factor"]);
  for (float& frequency : frequencies) {
    // PyTorch divides a number by a tensor as a product with its reciprocal.
    const float wavelength = 1 / frequency * static_cast<float>(kTurn);
    if (wavelength > static_cast<float>(trained / low)) {
      frequency /= factor;
    } else if (wavelength >= static_cast<float>(trained / high)) {
      const float turns = 1 / wavelength * static_cast<float>(trained);
      const float kept = (turns - static_cast<float>(low)) / static_cast<float>(high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
}

/// The same idea, with a blend that is linear in the pair's index.
std::vector<float> yarn_frequencies(const RopeSettings& settings, double factor, int trained,
                                    int head_dim) {
  const auto pair_that_turns = [&](const JsonValue& setting, double otherwise) {
    const double turns = setting.is_set() ? positive_number(setting) : otherwise;
    return head_dim * std::log(trained / (turns * kTurn)) / (2 * std::log(settings.theta));
  };
  double first = pair_that_turns(settings.parameters["beta_fast"], 32);
  double last = pair_that_turns(settings.parameters["beta_slow"], 1);
  if (!settings.truncate.is_stated() || settings.truncate.is_set()) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, head_dim - 1.0);
  if (first == last) last += 0.001;

  std::vector<float> frequencies;
  for (const float positions : positions_per_radian(settings.theta, head_dim)) {
    const float past = static_cast<float>(frequencies.size()) - static_cast<float>(first);
    const float kept = 1 - std::clamp(past / static_cast<float>(last - first), 0.0F, 1.0F);
    frequencies.push_back(1 / (static_cast<float>(factor) * positions) * (1 - kept) +
                          1 / positions * kept);
  }
  return frequencies;
}

double yarn_amplitude(const JsonValue& parameters, double factor) {
  if (parameters["attention_factor"]) return parameters["attention_factor"].as_number();
  const auto grown = [&](double rate) { return 0.1 * rate * std::log(std::max(factor, 1.0)) + 1; };
  if (!parameters["mscale"].is_set() || !parameters["mscale_all_dim"].is_set()) return grown(1);
  return grown(parameters["mscale"].as_number()) / grown(parameters["mscale_all_dim"].as_number());
}

}  // namespace

double read_rope_theta(const JsonValue& parameters, const JsonValue& older, double otherwise) {
  const JsonValue theta = parameters["rope_theta"] ? parameters["rope_theta"] : older;
  if (!theta) return otherwise;
  if (theta.as_number() < 1) theta.fail("must be at least 1");
  return theta.as_number();
}

Rope make_rope(double theta, Transformer& transformer) {
  return tabulate(unscaled_frequencies(theta, transformer.attention().head_dim), 1, transformer);
}

Rope make_scaled_rope(const JsonValue& config, const RopeSettings& settings,
                      Transformer& transformer) {
  const JsonValue& parameters = settings.parameters;
  for (const JsonValue& part :
       {config["partial_rotary_factor"], parameters["partial_rotary_factor"]}) {
    if (part && part.as_number() != 1) part.refuse("try --engine torch");
  }
  const JsonValue type = parameters[parameters["rope_type"] ? "rope_type" : "type"];
  const std::string name = type.string_or("default");
  const int head_dim = transformer.attention().head_dim;
  const int positions = config["max_position_embeddings"].as_size();
  const int trained = settings.trained_length.size_or(positions);

  if (name == "yarn") {
    const double factor = parameters["factor"] ? positive_number(parameters["factor"])
                                               : static_cast<double>(positions) / trained;
    return tabulate(yarn_frequencies(settings, factor, trained, head_dim),
                    static_cast<float>(yarn_amplitude(parameters, factor)), transformer);
  }
  std::vector<float> frequencies = unscaled_frequencies(settings.theta, head_dim);
  if (name == "linear") {
    const auto factor = static_cast<float>(positive_number(parameters["factor"]));
    for (float& frequency : frequencies) frequency /= factor;
  } else if (name == "llama3") {
    scale_as_llama3(parameters, trained, frequencies);
  } else if (name != "default" && name != "dynamic") {
    // Dynamic scaling begins past max_position_embeddings, where no row goes.
    type.refuse("default, linear, dynamic, llama3 and yarn are; try --engine torch");
  }
  return tabulate(frequencies, 1, transformer);
}

}  // namespace stoker
