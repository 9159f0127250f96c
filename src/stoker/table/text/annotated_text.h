#pragma once

#include "stoker/table/text/value_text.h"

namespace stoker {

/// As `make_scalar_formatter`, but for what the annotations of `field` say the values are. The
/// formatter throws OutputError for a date that only Spark's legacy calendar could tell.
ValueFormatter make_annotated_formatter(const arrow::Field& field, const arrow::Array& values);

}  // namespace stoker
