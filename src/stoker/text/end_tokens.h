#pragma once

#include "stoker/text/tokenizer_config.h"
#include "stoker/text/tokenizer_spec.h"

namespace stoker::text {

/// Makes the template of `spec` agree with `add_bos_token` and `add_eos_token`, where `config`
/// states them. `defaults` has the tokens that it does not name. Throws ModelError.
void follow_bos_and_eos_flags(const TokenizerConfig& config, const SpecialTokens& defaults,
                              TokenizerSpec& spec);

}  // namespace stoker::text
