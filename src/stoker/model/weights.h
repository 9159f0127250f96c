#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/model/model_files.h"
#include "stoker/model/readers/architecture.h"
#include "stoker/model/stored_tensor.h"
#include "stoker/model/transformer/transformer.h"
#include "stoker/options/options.h"

namespace stoker {

enum class Bias { kAbsent, kPresent };

std::map<std::string, StoredTensor> read_safetensors_file(const StableFile& file);

/// Empty unless it is F32, F16 or BF16.
std::optional<ElementType> element_type_of(const StoredTensor& tensor);

/// A folder lacks its file of weights, or one of its shards.
class MissingWeights : public ModelError {
  using ModelError::ModelError;
};

/// The tensors of a folder's model.safetensors or else its pytorch_model.bin, or of the shards that
/// an index of either lists. Asking for one that is missing, or has another shape or an unusable
/// type, throws ModelError.
class Weights {
 public:
  /// A layer norm's `gamma` and `beta` go by their newer names, `weight` and `bias`.
  Weights(ModelFiles& files, const std::filesystem::path& folder);

  /// Also names tensors without the architecture's prefix ("bert."), whether or not the file has
  /// it, and without that of a wrapper that the model was saved in ("module.").
  Weights(ModelFiles& files, const std::filesystem::path& folder, const Architecture& architecture);

  /// Throws ModelError if the model was saved in a wrapper that has tensors of its own, or, if it
  /// would embed, any outside the model's body. A user who `asked` to embed is never refused.
  void refuse_wrappers_head(TaskKind asked, TaskKind chosen) const;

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
  using Entry = std::pair<StoredTensor, const StableFile*>;

  void add(const std::string& name, const Entry& entry);

  /// What stands before the names of the embeddings and layers, such as "model.bert.".
  std::string find_body_prefix(const Architecture& architecture) const;

  std::string origin_;  ///< The one file, or the index.
  std::map<std::string, Entry> tensors_;
  bool was_compiled_ = false;  ///< Whether any name had the wrapper of torch.compile.
  std::string beside_model_;   ///< The name of a tensor outside a wrapped model, if there is one.
  std::string beside_body_;    ///< Likewise of one inside it, but outside its body.
};

}  // namespace stoker
