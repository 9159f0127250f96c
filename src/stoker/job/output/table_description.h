#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/job/output/fingerprint.h"
#include "stoker/table/input_table.h"

namespace stoker {

struct StoredModel {
  std::string name;
  Fingerprint fingerprint;           ///< Its own entries, without its name.
  std::vector<std::string> columns;  ///< That it reads.
  int result_count = 0;
};

/// What an output's rows have in common, whichever files they came from.
struct TableDescription {
  Fingerprint flags = {};  ///< From `table_flags`.
  std::vector<StoredModel> models = {};

  /// The carried columns, each model's results, and the error column. Null for a folder of
  /// version 1 whose parts have no index.
  std::shared_ptr<arrow::Schema> schema = {};
  std::vector<std::string> partition_by = {};

  DeltaIdentity delta_input = {};
  bool lists_images = false;
  std::optional<char> found_delimiter = {};

  /// Makes the keys of its rows' inputs unforeseeable to whoever wrote those.
  std::string salt = {};

  /// The flags, and each model's entries under its name.
  Fingerprint fingerprint() const;

  arrow::FieldVector carried_fields() const;
  arrow::FieldVector result_fields(size_t model) const;

  /// With names that begin with `start`, in place of `--prefix` and the model's name.
  arrow::FieldVector result_fields_as(size_t model, const std::string& start) const;

  /// The first of the models that gives the results of `model`, under any name.
  std::optional<size_t> find_model(const StoredModel& model) const;
};

/// Why a job that is described as `now` cannot join its rows to `stored`, if it cannot. It may have
/// more models, and the others may then have other names.
std::optional<std::string> find_conflict(const TableDescription& stored,
                                         const TableDescription& now);

/// Reads the models' files. The salt is left empty.
TableDescription describe_table(const JobDefinition& job, Storage& storage);

}  // namespace stoker
