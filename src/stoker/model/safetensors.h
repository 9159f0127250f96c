#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "stoker/model/stored_tensor.h"

namespace stoker {

/// How much of a file's content `parse_safetensors` looks at, judged from its first eight bytes.
size_t safetensors_header_end(std::string_view start);

/// The tensors in the content of a safetensors file, by name. Throws ModelError, naming `file`,
/// unless the header is well formed and its tensors exactly fill the rest of the content.
std::map<std::string, StoredTensor> parse_safetensors(std::string_view content,
                                                      const std::string& file);

}  // namespace stoker
