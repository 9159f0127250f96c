#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// One entry of a safetensors file.
struct StoredTensor {
  std::string dtype;  ///< As the format spells it: "F32", "BF16", "I64".
  std::vector<int64_t> shape;
  std::string_view bytes;  ///< Inside the file; as many as `dtype` and `shape` call for.
};

/// How much of a file's content `parse_safetensors` looks at, judged from its first eight bytes.
size_t safetensors_header_end(std::string_view start);

/// The tensors in the content of a safetensors file, by name. Throws ModelError, naming `file`,
/// unless the header is well formed and its tensors exactly fill the rest of the content.
std::map<std::string, StoredTensor> parse_safetensors(std::string_view content,
                                                      const std::string& file);

}  // namespace stoker
