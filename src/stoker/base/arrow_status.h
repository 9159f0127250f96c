#pragma once

#include <string_view>
#include <utility>

#include <arrow/result.h>
#include <arrow/status.h>

#include "stoker/base/error.h"

namespace stoker {

/// Turns a failed Arrow status into an exception `E` that reads "<subject>: <Arrow's reason>".
template <class E = Error>
void check(const arrow::Status& status, std::string_view subject) {
  if (status.IsOutOfMemory()) throw E("{}: out of memory: {}", subject, status.message());
  if (!status.ok()) throw E("{}: {}", subject, status.message());
}

/// The value of `result`, or an exception as from `check`.
template <class E = Error, class T>
T unwrap(arrow::Result<T> result, std::string_view subject) {
  check<E>(result.status(), subject);
  return std::move(result).ValueUnsafe();
}

}  // namespace stoker
