#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/model/torch/state_dict.h"

/// Any content is either refused with a ModelError, or gives tensors whose elements lie inside it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view content(reinterpret_cast<const char*>(data), size);
  const std::string file = "fuzzed";
  try {
    for (const auto& [name, tensor] : stoker::parse_state_dict({content, file, nullptr})) {
      if (tensor.bytes.begin() < content.begin() || tensor.bytes.end() > content.end())
        std::abort();
      if (tensor.dtype != "F32") continue;
      double values = 1;
      double last = 0;
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        values *= tensor.shape[axis];
        if (!tensor.strides.empty()) last += (tensor.shape[axis] - 1.0) * tensor.strides[axis];
      }
      if ((tensor.strides.empty() ? values : last + 1) * sizeof(float) != tensor.bytes.size())
        std::abort();
    }
  } catch (const stoker::ModelError&) {
    return 0;
  }
  return 0;
}
