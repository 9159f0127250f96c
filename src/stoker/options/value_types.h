#pragma once

// The kinds of value that options take: how each is shown in help, parsed, checked and printed.

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "stoker/options/option.h"

namespace stoker {

template <class T>
struct ValueType {
  std::string placeholder;
  std::string expectation;  ///< Completes "--flag takes ...".

  /// Nothing if the text does not meet the expectation.
  std::function<std::optional<T>(const std::string&)> parse;
  std::function<OptionValue(const T&)> print;

  std::string python_type = "str";  ///< As python/stoker/_keywords.py spells it.
};

namespace values {

ValueType<bool> boolean();
ValueType<int64_t> integer(int64_t least, int64_t most);
ValueType<int64_t> size(int64_t least);
ValueType<double> fraction();
ValueType<double> seconds();

/// Text that goes into a table or a model, so must be UTF-8. It may be empty.
ValueType<std::string> text(std::string placeholder);

/// A name or a path: any bytes, but not none.
ValueType<std::string> name(std::string placeholder);

/// A place for tables or side files, in the spelling of `canonical_path`.
ValueType<std::string> path(std::string placeholder);

/// A name or a local path, which may be given as a `file:` or `dbfs:` URL.
ValueType<std::string> local_name(std::string placeholder);

/// The index of one of `names`.
ValueType<int64_t> choice(std::span<const char* const> names);

/// Red, green and blue of white, black or #rrggbb.
std::optional<std::array<uint8_t, 3>> parse_colour(const std::string& text);
ValueType<std::string> colour();

ValueType<char> delimiter();
ValueType<DeviceChoice> device();
ValueType<Shard> shard();
ValueType<ErrorBudget> error_budget();

}  // namespace values
}  // namespace stoker
