#pragma once

#include "stoker/job/output/destination.h"
#include "stoker/table/table_writer.h"

namespace stoker {

std::unique_ptr<TableWriter> make_writer(OutputFormat format, const TableTarget& target,
                                         const OutputOptions& options);

/// Throws OutputError if `path` is a folder, or a file that is not to be overwritten.
void refuse_existing_output(Storage& storage, const std::string& path, bool overwrite);

/// One file, which appears only when the job is complete, or standard output, to which rows are
/// passed on as soon as they are ready.
std::unique_ptr<Destination> open_file_destination(const JobDefinition& job, OutputFormat format,
                                                   std::shared_ptr<Storage> storage);

}  // namespace stoker
