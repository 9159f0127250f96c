#pragma once

#include <memory>
#include <vector>

#include "stoker/text/tokenizer.h"

namespace stoker {

/// The encoders of one thread. Those who ask for like tokenizers get the same encoder, which then
/// tokenizes each text once and remembers the result until `forget`.
class SharedEncoders {
 public:
  SharedEncoders();
  ~SharedEncoders();

  /// The caller will usually want up to `max_tokens` of a text, `with_spans` or not. The tokenizer
  /// must outlive this object, which owns the encoder.
  TextEncoder& encoder_for(const Tokenizer& tokenizer, int max_tokens, bool with_spans = false);

  void forget();

 private:
  class Encoder;
  std::vector<std::unique_ptr<Encoder>> encoders_;
};

}  // namespace stoker
