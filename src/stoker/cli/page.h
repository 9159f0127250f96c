#pragma once

#include <string>
#include <string_view>

#include "stoker/base/strings.h"

namespace stoker::cli {

/// Lines for a terminal. Whatever goes on them is made printable.
class Page {
 public:
  void line(std::string_view text = "") { text_ += printable(text) + '\n'; }

  void prose(std::string_view text, std::string_view indent = "") {
    std::string words;
    for (const std::string& word : split(text, ' ')) {
      if (!words.empty() && words.size() + 1 + word.size() > kWidth) {
        line(words);
        words.clear();
      }
      words += (words.empty() ? std::string(indent) : " ") + word;
    }
    line(words);
  }

  const std::string& text() const { return text_; }

 private:
  static constexpr size_t kWidth = 100;

  std::string text_;
};

}  // namespace stoker::cli
