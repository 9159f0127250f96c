#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/base/error.h"
#include "stoker/options/options.h"

namespace stoker {

/// A column that a model reads as text.
struct NamedInput {
  std::string name;
  std::string_view flag = "--column";  ///< What asked for it, as messages put it before the name.
  bool takes_scalars = false;          ///< It may hold what `scalars_as_text` spells out.
};

/// What one reader of a table wants of it.
struct ColumnRequest : ColumnOptions {
  std::string name = {};  ///< For messages; empty for a single unnamed model.

  /// Asked only where the input could be read either way, because answering may mean loading a
  /// model. An empty one stands for no.
  std::function<bool()> takes_images = {};

  /// If there are any, they are all that it reads, and `column` is not set.
  std::vector<NamedInput> template_inputs = {};

  /// `message` with the request's name before it.
  std::string named(std::string_view message) const { return model_prefix(name).append(message); }
};

/// What a table is opened with. Each request gets the values and errors that it would get alone.
struct ReadOptions : InputOptions {
  std::vector<ColumnRequest> requests = {{}};  ///< At least one.

  /// The carried columns of earlier rows that these are to join, as a `carried_schema` gave them.
  /// They count as columns of the input, and its carried columns begin with them.
  arrow::FieldVector known_columns = {};

  /// There are earlier rows even if no column is known, as under `--keep ''`.
  bool has_earlier_rows = false;

  bool joins_earlier_rows() const { return has_earlier_rows || !known_columns.empty(); }

  /// The `found_delimiter` of those rows' files.
  std::optional<char> known_delimiter = {};
};

}  // namespace stoker
