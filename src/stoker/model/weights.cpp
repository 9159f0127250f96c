#include "stoker/model/weights.h"

#include <functional>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

std::string canonical_name(std::string name, const std::string& prefix) {
  if (name.starts_with(prefix)) name.erase(0, prefix.size());
  if (name.ends_with(".gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
  if (name.ends_with(".beta")) name.replace(name.rfind('.'), name.size(), ".bias");
  return name;
}

[[noreturn]] void report_no_safetensors(const fs::path& folder) {
  for (const char* other : {"pytorch_model.bin", "pytorch_model.bin.index.json", "tf_model.h5",
                            "flax_model.msgpack", "model.onnx"}) {
    if (is_present(folder / other)) {
      throw ModelError(
          "{} has {} but no model.safetensors, the only format that stoker reads; load the model "
          "with transformers or sentence-transformers and call save_pretrained to convert it",
          folder.string(), other);
    }
  }
  throw ModelError("{} has no model.safetensors", folder.string());
}

}  // namespace

Weights::Weights(ModelFiles& files, const fs::path& folder, const std::string& prefix) {
  if (const fs::path whole = folder / "model.safetensors"; is_present(whole)) {
    origin_ = whole.string();
    add(files, whole, prefix);
    return;
  }
  const fs::path index = folder / "model.safetensors.index.json";
  if (!is_present(index)) report_no_safetensors(folder);
  origin_ = index.string();
  std::set<fs::path> shards;
  for (const auto& [name, shard] : files.json(index)["weight_map"].members()) {
    shards.insert(path_within(folder, shard));
  }
  for (const fs::path& shard : shards) add(files, shard, prefix);
}

Tensor Weights::matrix(const std::string& name, int rows, int columns) const {
  return tensor(name, {rows, columns}, rows);
}

Tensor Weights::vector(const std::string& name, int size) const { return tensor(name, {size}, 1); }

Linear Weights::linear(const std::string& module, int outputs, int inputs, Bias bias) const {
  return {matrix(module + ".weight", outputs, inputs),
          bias == Bias::kPresent ? vector(module + ".bias", outputs) : Tensor{}};
}

Norm Weights::layer_norm(const std::string& module, int width, float epsilon, Bias bias) const {
  return {vector(module + ".weight", width),
          bias == Bias::kPresent ? vector(module + ".bias", width) : Tensor{}, epsilon};
}

void Weights::add(ModelFiles& files, const fs::path& file, const std::string& prefix) {
  const StableFile& opened = files.open(file);
  const std::string_view content = opened.bytes();
  opened.load(content.substr(0, safetensors_header_end(opened.load(content.substr(0, 8)))));
  for (auto& [name, tensor] : parse_safetensors(content, file.string())) {
    if (!tensors_.try_emplace(canonical_name(name, prefix), std::move(tensor), &opened).second) {
      throw ModelError("{}: tensor {} is stored twice", origin_, name);
    }
  }
}

Tensor Weights::tensor(const std::string& name, const std::vector<int64_t>& shape, int rows) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw ModelError("{}: tensor {} is missing", origin_, name);
  const auto& [stored, file] = found->second;

  Tensor tensor{.file = file};
  if (stored.dtype == "F16") {
    tensor.type = ElementType::kFp16;
  } else if (stored.dtype == "BF16") {
    tensor.type = ElementType::kBf16;
  } else if (stored.dtype != "F32") {
    throw ModelError("{}: tensor {} has type {}, which is not supported; F32, F16 and BF16 are",
                     origin_, name, stored.dtype);
  }
  if (stored.shape != shape) {
    throw ModelError("{}: tensor {} has shape [{}], but the model's configuration calls for [{}]",
                     origin_, name, fmt::join(stored.shape, ", "), fmt::join(shape, ", "));
  }
  tensor.data = reinterpret_cast<const std::byte*>(stored.bytes.data());
  tensor.rows = rows;
  tensor.columns = static_cast<int>(
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) / rows);
  return tensor;
}

}  // namespace stoker
