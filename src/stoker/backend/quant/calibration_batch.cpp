#include "stoker/backend/quant/calibration_batch.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace stoker {
namespace {

// int8's results depend on every character here.
constexpr std::array kCalibrationTexts = {
    "@harbour_watch the 7:45 ferry is late AGAIN, third time this week \U0001F621 #commute",
    "omg best concert ever!!! can't stop smiling, thank you all so much \u2764 https://t.co/x1Yz",
    "Is anyone else's power out? We've had nothing since noon and the fridge is getting warm...",
    "The central bank left its main rate at 3.25 percent on Thursday, saying that inflation had "
    "eased in Europe and Japan. Shares of the largest lenders fell; oil rose $2 a barrel.",
    "The visitors scored twice in the last ten minutes to win 3-2 and reach Sunday's final.",
    "A dull, overlong film that wastes a fine cast, though the music is lovely.",
    "Researchers found that the protein slows the growth of cells, but warned that trials in "
    "people are years away.",
    "how do i reset my router password",
    "Ma\u00f1ana llueve en Madrid. Der Zug f\u00e4llt heute aus. \u4eca\u65e5\u306f\u6674\u308c",
    "ok",
};

/// Of each text, for a language model. Its last layer sees no others.
constexpr int kScoredTokens = 8;

/// Waves that grow finer towards one corner, so that there are flat patches and busy ones.
void draw_image(const ImageFormat& format, std::span<uint8_t> pixels) {
  auto next = pixels.begin();
  for (int y = 0; y < format.height; ++y) {
    for (int x = 0; x < format.width; ++x) {
      const double shade = 50 * std::sin(x * x * y * 2e-5) + 40 * std::sin(y * 0.04 - x * 0.015);
      for (int colour = 0; colour < 3; ++colour) {
        *next++ = static_cast<uint8_t>(125 + shade + 30 * std::sin(x * 0.03 + colour * y * 0.02));
      }
    }
  }
}

}  // namespace

TokenBatch calibration_batch(const Model& model) {
  TokenBatch batch;
  if (const auto& format = model.transformer.image) {
    draw_image(*format, batch.add_image(model.max_tokens, format->bytes()));
    return batch;
  }
  const auto encoder = model.tokenizer->make_encoder();
  for (const char* text : kCalibrationTexts) {
    encoder->encode(text, model.max_tokens, batch.ids, nullptr);
    const int end = static_cast<int>(batch.ids.size());
    const int length = end - batch.tokens();
    if (model.transformer.scores_tokens()) {
      // A token is scored only after another.
      if (length < 2) {
        batch.ids.resize(batch.tokens());
        continue;
      }
      batch.scored.push_back(std::min(kScoredTokens, length - 1));
    }
    if (length > 0) batch.offsets.push_back(end);
  }
  return batch;
}

}  // namespace stoker
