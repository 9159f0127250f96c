#pragma once

// What the readers of the formats of weights share.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/error.h"

namespace stoker {

/// One entry of a file of weights.
struct StoredTensor {
  std::string dtype;  ///< As safetensors spells it: "F32", "BF16", "I64".
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< In elements. Empty if the tensor is contiguous.
  std::string_view bytes;        ///< Inside the file, from the first element to the last.
};

/// `start` is the beginning of the file's content.
inline void refuse_lfs_pointer(std::string_view start, const std::string& file) {
  if (start.starts_with("version https://git-lfs")) {
    throw ModelError("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder",
                     file);
  }
}

}  // namespace stoker
