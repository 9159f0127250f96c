#include "stoker/base/strings.h"

#include <arrow/util/string.h>
#include <arrow/util/utf8.h>
#include <fmt/core.h>
#include <utf8proc.h>

namespace stoker {
namespace {

bool commands_terminal(int32_t code) {
  const bool separates_or_reorders =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return separates_or_reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  const std::vector<std::string_view> pieces = arrow::internal::SplitString(text, separator);
  return {pieces.begin(), pieces.end()};
}

bool is_utf8(std::string_view text) {
  [[maybe_unused]] static const bool kReady = (arrow::util::InitializeUTF8(), true);
  return arrow::util::ValidateUTF8(text);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    int32_t code = 0;
    const auto length = utf8proc_iterate(bytes, std::ssize(text), &code);
    if (length > 0 && !commands_terminal(code)) {
      result += text.substr(0, length);
    } else if (length > 1) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += fmt::format("\\x{:02x}", bytes[0]);
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace stoker
