#pragma once

// The preparers of a user's own model that takes columns, not tokens. Each row is one sequence.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stoker/backend/external/function.h"
#include "stoker/backend/external/tensor_column.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--shapes`, each COLUMN=28x28. Throws UsageError for another form or a column not in `names`.
std::map<std::string, Shape> parse_shapes(const std::vector<std::string>& shapes,
                                          const std::vector<std::string>& names);

/// Makes a tensor column of each input, and of each field of a struct. A row with a null input gets
/// no result; one that does not have its column's shape, or has a null inside, is an error row.
/// Unless `keeps_text`, text is read as numbers, which is how CSV holds them.
std::unique_ptr<Preparer> make_tensor_preparer(std::vector<std::string> names,
                                               std::map<std::string, Shape> shapes,
                                               bool keeps_text);

/// Passes the inputs on as they are, or through `prepare` if there is one. A row whose inputs are
/// all null gets no result. With `blames_rows`, a row on which `prepare` fails is an error row.
std::unique_ptr<Preparer> make_arrow_preparer(std::vector<std::string> names,
                                              PrepareFunction prepare, bool blames_rows);

}  // namespace stoker
