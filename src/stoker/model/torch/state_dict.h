#pragma once

#include <map>
#include <string>

#include "stoker/model/stored_tensor.h"
#include "stoker/model/torch/weights_cursor.h"

namespace stoker {

/// The tensors in a file that torch.save wrote, as a zip archive or in its older format, by name.
/// They may overlap, and their values are not loaded. Throws ModelError, naming the file, unless it
/// holds a dict of tensors that lie within it.
std::map<std::string, StoredTensor> parse_state_dict(WeightsCursor in);

}  // namespace stoker
