#pragma once

// `--template`, in which braces mean what they do to Python's str.format.

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

struct TemplatePart {
  enum class Kind {
    kText,    ///< As it stands, with doubled braces made single.
    kLabel,   ///< `{}` or `{0}`
    kColumn,  ///< `{NAME}`
  };

  Kind kind = Kind::kText;
  std::string text = {};  ///< Or what stands between the braces.
};

/// Throws UsageError for a brace that is neither doubled nor one of a pair.
std::vector<TemplatePart> parse_template(std::string_view pattern);

/// The columns that it names, each once, in the order of their first use. They are the inputs of a
/// language model's task, in that order.
std::vector<std::string> template_columns(std::string_view pattern);

}  // namespace stoker
