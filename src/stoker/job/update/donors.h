#pragma once

// The files whose results a run may take: replaced parts, and those of runs that never finished.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/job/update/output_state.h"
#include "stoker/table/table_file.h"

namespace stoker {

/// What these refer to must outlive the run.
struct DonorContext {
  const JobDefinition& job;
  const std::shared_ptr<Storage>& storage;
  const TableDescription& table;  ///< The run's own.
  const InputHasher& hasher;
  const Notify& notify;
};

struct Donor {
  std::string path;                     ///< From the output folder.
  std::vector<Extent> row_groups = {};  ///< None is empty.

  // By model of the run; empty for one that it has no results of.
  std::vector<arrow::FieldVector> results = {};  ///< In the donor's names and the run's types.
  std::vector<std::vector<InputKey>> keys = {};
};

/// Opens the input that a folder of version 1 was made from, for these of the run's models. Null if
/// it is not known.
using OpenHeldInput = std::function<std::unique_ptr<InputTable>(const std::vector<size_t>& models)>;

/// A file with no index counts as the base's. Its keys come from its own columns if the models'
/// inputs are among them, and otherwise from the input that it was made from.
std::vector<Donor> read_donors(const DonorContext& context, const std::vector<std::string>& paths,
                               const OutputState& state, const OpenHeldInput& open_held_input);

void note_unreadable_donor(const DonorContext& context, const Error& fault);

}  // namespace stoker
