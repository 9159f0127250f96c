#pragma once

#include <memory>

#include "stoker/text/text_scanner.h"
#include "stoker/text/tokenizer.h"

namespace stoker::text {

/// An encoder that reads as little of a text as its limit allows, truncates, and post-processes.
/// It must not outlive its arguments.
std::unique_ptr<TextEncoder> make_encoder(const TokenizerSpec& spec,
                                          const AddedTokenMatchers& matchers);

}  // namespace stoker::text
