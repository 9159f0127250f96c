#pragma once

// The spellings of a place. Options are brought to one of them as they are parsed, so the rest of
// the C++ core sees only local paths and these URLs, whose keys are literal:
//
//   s3://bucket/key   gs://bucket/key   abfss://container@account.dfs.core.windows.net/key

#include <string>
#include <string_view>

namespace stoker {

/// Whether the path begins with a scheme, as in `s3://` or `dbfs:/`.
bool is_url(std::string_view path);

/// Turns each %XX into its byte. It leaves "+" alone, as Hive and the paths of URIs do.
std::string percent_decoded(std::string_view text);

/// The local path that a `file:` or `dbfs:` URL stands for. Anything else comes back as it is.
std::string as_local_path(const std::string& path);

/// A local path, or one of the URLs above. Throws UsageError for any other URL and for one that
/// holds a secret, without repeating it.
std::string canonical_path(const std::string& path);

/// A store's message on one line, with no query in its URLs: that is where tokens are.
std::string without_url_queries(std::string_view message);

}  // namespace stoker
