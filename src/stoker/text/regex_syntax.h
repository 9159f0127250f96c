#pragma once

#include <string>
#include <string_view>

namespace stoker::text {

/// Rewrites a regular expression of Oniguruma, which the reference uses, as one that means the same
/// to PCRE2. Classes of characters are spelled out from our own table, so PCRE2's version of
/// Unicode plays no part. Throws ModelError, naming any syntax for which it knows no equivalent.
std::string to_pcre_syntax(std::string_view expression);

}  // namespace stoker::text
