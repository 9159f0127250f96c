#include "stoker/model/weights.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "stoker/model/safetensors.h"
#include "stoker/model/torch/state_dict.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

std::map<std::string, StoredTensor> read_state_dict_file(const StableFile& file) {
  return parse_state_dict({file.bytes(), file.path().native(), &file});
}

struct WeightsFormat {
  const char* whole;
  const char* index;
  std::map<std::string, StoredTensor> (*read)(const StableFile&);
};

/// In transformers' order of preference.
constexpr WeightsFormat kWeightsFormats[] = {
    {"model.safetensors", "model.safetensors.index.json", read_safetensors_file},
    {"pytorch_model.bin", "pytorch_model.bin.index.json", read_state_dict_file},
};

std::set<fs::path> list_shards(ModelFiles& files, const fs::path& index) {
  std::set<fs::path> shards;
  for (const auto& [name, entry] : files.json(index)["weight_map"].members()) {
    const fs::path shard = path_within(index.parent_path(), entry);
    if (shards.insert(shard).second && !is_present(shard)) {
      throw MissingWeights("{} is missing, but {} lists it", shard.string(),
                           index.filename().string());
    }
  }
  return shards;
}

[[noreturn]] void report_no_weights(const fs::path& folder) {
  for (const char* other : {"tf_model.h5", "flax_model.msgpack", "model.onnx"}) {
    if (is_present(folder / other)) {
      throw MissingWeights(
          "{} has {} but no model.safetensors or pytorch_model.bin, the formats that stoker reads; "
          "load the model with transformers or sentence-transformers and call save_pretrained to "
          "convert it",
          folder.string(), other);
    }
  }
  throw MissingWeights("{} has no model.safetensors or pytorch_model.bin", folder.string());
}

/// Whether `name` is `modules` or ends with a dot and them.
bool ends_with_modules(std::string_view name, std::string_view modules) {
  return name == modules ||
         (name.ends_with(modules) && name[name.size() - modules.size() - 1] == '.');
}

/// torch.compile puts this before the names in whichever module it was given.
std::string without_compiled_modules(std::string_view name) {
  constexpr std::string_view kCompiled = "_orig_mod.";
  std::string kept;
  while (!name.empty()) {
    const std::string_view module = name.substr(0, std::min(name.find('.'), name.size()) + 1);
    if (module != kCompiled) kept += module;
    name.remove_prefix(module.size());
  }
  return kept;
}

std::string with_new_norm_names(std::string name) {
  if (name.ends_with(".gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
  if (name.ends_with(".beta")) name.replace(name.rfind('.'), name.size(), ".bias");
  return name;
}

}  // namespace

std::map<std::string, StoredTensor> read_safetensors_file(const StableFile& file) {
  const std::string_view content = file.bytes();
  file.load(content.substr(0, safetensors_header_end(file.load(content.substr(0, 8)))));
  return parse_safetensors(content, file.path().string());
}

std::optional<ElementType> element_type_of(const StoredTensor& tensor) {
  if (tensor.dtype == "F32") return ElementType::kFp32;
  if (tensor.dtype == "F16") return ElementType::kFp16;
  if (tensor.dtype == "BF16") return ElementType::kBf16;
  return std::nullopt;
}

Weights::Weights(ModelFiles& files, const fs::path& folder) {
  for (const auto& [whole, index, read] : kWeightsFormats) {
    const bool is_whole = is_present(folder / whole);
    if (!is_whole && !is_present(folder / index)) continue;
    const fs::path origin = folder / (is_whole ? whole : index);
    origin_ = origin.string();
    for (const fs::path& path : is_whole ? std::set{origin} : list_shards(files, origin)) {
      const StableFile& file = files.open(path);
      for (auto& [name, tensor] : read(file)) {
        const std::string plain = without_compiled_modules(name);
        was_compiled_ = was_compiled_ || plain != name;
        add(with_new_norm_names(plain), {std::move(tensor), &file});
      }
    }
    return;
  }
  report_no_weights(folder);
}

Weights::Weights(ModelFiles& files, const fs::path& folder, const Architecture& architecture)
    : Weights(files, folder) {
  const std::string_view own = architecture.prefix;
  const std::string body = find_body_prefix(architecture);
  const std::string wrapper =
      body.substr(0, body.size() - (ends_with_modules(body, own) ? own.size() : 0));
  for (auto& [name, entry] : std::exchange(tensors_, {})) {
    if (!name.starts_with(wrapper)) {
      beside_model_ = name;
      continue;
    }
    const std::string inner = name.substr(wrapper.size());
    add(inner.starts_with(own) ? inner.substr(own.size()) : inner, entry);
    if ((was_compiled_ || !wrapper.empty()) && !name.starts_with(body)) beside_body_ = name;
  }
}

std::string Weights::find_body_prefix(const Architecture& architecture) const {
  const std::string landmark =
      fmt::format("{}0.{}.weight", architecture.layer.stem, architecture.layer.query);
  std::vector<std::string> prefixes;
  for (const auto& [name, entry] : tensors_) {
    if (!ends_with_modules(name, landmark)) continue;
    prefixes.push_back(name.substr(0, name.size() - landmark.size()));
    // transformers reads these, whatever else the file holds.
    if (prefixes.back().empty() || prefixes.back() == architecture.prefix) return prefixes.back();
  }
  if (prefixes.size() > 1) {
    throw ModelError(
        "{} holds two models, one under {:?} and one under {:?}; save the one to run with "
        "save_pretrained",
        origin_, prefixes[0], prefixes[1]);
  }
  return prefixes.empty() ? "" : prefixes.front();
}

void Weights::refuse_wrappers_head(TaskKind asked, TaskKind chosen) const {
  if (asked == TaskKind::kEmbed) return;
  const bool reads_own_head = chosen != TaskKind::kEmbed;
  const std::string& unread =
      reads_own_head || !beside_model_.empty() ? beside_model_ : beside_body_;
  if (unread.empty()) return;
  throw ModelError(
      "{} was saved from a wrapper around the model, and its tensor {:?} may belong to a head that "
      "config.json does not describe; --task embed would run the model without it, and "
      "stoker.wrap can run the wrapper",
      origin_, unread);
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

void Weights::add(const std::string& name, const Entry& entry) {
  if (!tensors_.try_emplace(name, entry).second) {
    throw ModelError("{}: tensor {} is stored twice", origin_, name);
  }
}

Tensor Weights::tensor(const std::string& name, const std::vector<int64_t>& shape, int rows) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw ModelError("{}: tensor {} is missing", origin_, name);
  const auto& [stored, file] = found->second;

  const std::optional<ElementType> type = element_type_of(stored);
  if (!type) {
    throw ModelError("{}: tensor {} has type {}, which is not supported; F32, F16 and BF16 are",
                     origin_, name, stored.dtype);
  }
  if (stored.shape != shape) {
    throw ModelError("{}: tensor {} has shape [{}], but the model's configuration calls for [{}]",
                     origin_, name, fmt::join(stored.shape, ", "), fmt::join(shape, ", "));
  }
  Tensor tensor{.type = *type, .file = file};
  tensor.data = reinterpret_cast<const std::byte*>(stored.bytes.data());
  tensor.rows = rows;
  // With a stride of 0, a few bytes can claim any shape.
  const double values = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  if (values > static_cast<double>(file->bytes().size())) {
    throw ModelError("{}: tensor {} has more values than its file has bytes", origin_, name);
  }
  tensor.columns = static_cast<int>(static_cast<int64_t>(values) / rows);
  if (stored.strides.size() > StridedLayout::kMaxAxes) {
    throw ModelError("{}: tensor {} is not contiguous, and has too many axes", origin_, name);
  }
  tensor.layout.axes = static_cast<int>(stored.strides.size());
  std::copy_n(shape.begin(), tensor.layout.axes, tensor.layout.shape.begin());
  std::ranges::copy(stored.strides, tensor.layout.strides.begin());
  return tensor;
}

}  // namespace stoker
