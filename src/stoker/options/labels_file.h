#pragma once

#include "stoker/options/options.h"

namespace stoker {

/// Puts the lines of `--labels-file` in `--labels`, and forgets the file. It is called as soon as
/// settings are parsed, so a job depends on the labels alone and can be sent to another machine.
/// Throws UsageError, naming the file, unless that is UTF-8 text with at least one label.
void read_labels_file(JobOptions& options);

}  // namespace stoker
