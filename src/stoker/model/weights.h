#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "stoker/model/model_files.h"
#include "stoker/model/safetensors.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

enum class Bias { kAbsent, kPresent };

/// The tensors of model.safetensors in one folder, or of the shards that its index lists. Asking
/// for one that is missing, or has another shape or an unusable type, throws ModelError.
class Weights {
 public:
  /// Tensors are named without `prefix` ("bert."), whether or not the file has it, and a layer
  /// norm's `gamma` and `beta` go by their newer names, `weight` and `bias`.
  Weights(ModelFiles& files, const std::filesystem::path& folder, const std::string& prefix);

  bool has(const std::string& name) const { return tensors_.contains(name); }

  Tensor matrix(const std::string& name, int rows, int columns) const;
  Tensor vector(const std::string& name, int size) const;

  /// A tensor of any shape, as a matrix of `rows` rows.
  Tensor tensor(const std::string& name, const std::vector<int64_t>& shape, int rows) const;

  /// `<module>.weight` and `<module>.bias`.
  Linear linear(const std::string& module, int outputs, int inputs,
                Bias bias = Bias::kPresent) const;
  Norm layer_norm(const std::string& module, int width, float epsilon, Bias bias) const;

 private:
  void add(ModelFiles& files, const std::filesystem::path& file, const std::string& prefix);

  std::string origin_;  ///< The one file, or the index.
  std::map<std::string, std::pair<StoredTensor, const StableFile*>> tensors_;
};

}  // namespace stoker
