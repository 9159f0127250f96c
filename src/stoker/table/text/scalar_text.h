#pragma once

#include "stoker/table/text/value_text.h"

namespace stoker {

/// For the values that are not null in an array with no children, which must outlive the formatter.
ValueFormatter make_scalar_formatter(const arrow::Array& values);

}  // namespace stoker
