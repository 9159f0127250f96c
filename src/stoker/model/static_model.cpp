#include "stoker/model/static_model.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/error.h"
#include "stoker/model/sentence_modules.h"
#include "stoker/model/weights.h"
#include "stoker/text/static_tokenizer.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

constexpr int kModel2VecTokens = 512;

/// Stands for no limit. It is also the most that --max-length takes.
constexpr int kMostStaticTokens = 1 << 20;

constexpr int64_t kLargestTableSide = 1 << 24;

template <class Stored, class Wanted>
std::vector<Wanted> read_converted(const StableFile& file, const StoredTensor& tensor) {
  std::vector<Stored> stored(tensor.bytes.size() / sizeof(Stored));
  file.read(tensor.bytes, stored.data());
  return {stored.begin(), stored.end()};
}

/// Of a matrix or a vector. model2vec takes int8 values as they are, with no scale.
std::vector<float> read_as_floats(const StableFile& file, const StoredTensor& tensor) {
  if (tensor.dtype == "F64") return read_converted<double, float>(file, tensor);
  if (tensor.dtype == "I8") return read_converted<int8_t, float>(file, tensor);
  return Tensor{.data = reinterpret_cast<const std::byte*>(tensor.bytes.data()),
                .type = element_type_of(tensor).value_or(ElementType::kFp32),
                .rows = static_cast<int>(tensor.shape[0]),
                .columns = tensor.shape.size() > 1 ? static_cast<int>(tensor.shape[1]) : 1,
                .file = &file}
      .values();
}

/// model.safetensors, which may have types that no transformer's weights have.
class StaticTensors {
 public:
  explicit StaticTensors(const StableFile& file)
      : file_(file), tensors_(read_safetensors_file(file)) {}

  bool is_model2vec() const { return !tensors_.contains("embedding.weight"); }

  /// For a tokenizer of `vocabulary` tokens.
  StaticEmbeddings embeddings(int32_t vocabulary) const {
    const auto has = [&](const char* name) { return is_model2vec() && tensors_.contains(name); };
    const std::string table = is_model2vec() ? "embeddings" : "embedding.weight";
    StaticEmbeddings result{std::vector<StaticEmbeddings::Token>(vocabulary + 1),
                            numbers(table, 2, has("mapping") ? 1 : vocabulary), &file_};
    for (int32_t id = 0; id < vocabulary; ++id) result.tokens[id].row = id;
    if (has("weights")) {
      const std::vector<float> weights = read_as_floats(file_, numbers("weights", 1, vocabulary));
      for (int32_t id = 0; id < vocabulary; ++id) result.tokens[id].weight = weights[id];
    }
    if (has("mapping")) {
      const StoredTensor& stored = find("mapping", 1, vocabulary, {"I32", "I64"});
      const auto rows = stored.dtype == "I32" ? read_converted<int32_t, int64_t>(file_, stored)
                                              : read_converted<int64_t, int64_t>(file_, stored);
      for (int32_t id = 0; id < vocabulary; ++id) {
        if (rows[id] < 0 || rows[id] >= result.table.shape[0]) {
          fail("mapping", fmt::format("gives token {} the row {}, but {} has {} rows", id, rows[id],
                                      table, result.table.shape[0]));
        }
        result.tokens[id].row = static_cast<int32_t>(rows[id]);
      }
    }
    return result;
  }

 private:
  [[noreturn]] void fail(std::string_view name, std::string_view complaint) const {
    throw ModelError("{}: tensor {} {}", file_.path().string(), name, complaint);
  }

  const StoredTensor& numbers(const std::string& name, size_t rank, int32_t least_rows) const {
    return find(name, rank, least_rows, {"F32", "F16", "BF16", "F64", "I8"});
  }

  const StoredTensor& find(const std::string& name, size_t rank, int32_t least_rows,
                           const std::vector<std::string_view>& types) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail(name, "is missing");
    const std::string& type = found->second.dtype;
    const std::vector<int64_t>& shape = found->second.shape;
    if (std::ranges::count(types, type) == 0) {
      fail(name, fmt::format("has type {}, which is not supported; {} are", type,
                             fmt::join(types, ", ")));
    }
    if (shape.size() != rank || std::ranges::min(shape) < 1 ||
        std::ranges::max(shape) > kLargestTableSide) {
      fail(name,
           fmt::format("has shape [{}], but must be a {} with sides of 1 to {}",
                       fmt::join(shape, ", "), rank == 1 ? "vector" : "matrix", kLargestTableSide));
    }
    if (shape[0] < least_rows) {
      fail(name, fmt::format("is for {} tokens, but the tokenizer has {}", shape[0], least_rows));
    }
    return found->second;
  }

  const StableFile& file_;
  std::map<std::string, StoredTensor> tensors_;
};

/// `saved` is in tokens, and absent for no limit.
void choose_static_limit(Model& model, const JsonValue& saved, bool is_model2vec) {
  if (saved) {
    model.max_tokens = static_cast<int>(std::min<int64_t>(saved.as_integer(1), kMostStaticTokens));
    model.max_tokens_source = fs::path(saved.origin()).filename().string();
  } else if (is_model2vec && !saved.is_stated()) {
    model.max_tokens = kModel2VecTokens;
    model.max_tokens_source = "model2vec's default";
  } else {
    model.max_tokens = kMostStaticTokens;
    model.max_tokens_source = "the most that stoker reads of a text";
  }
}

}  // namespace

std::vector<float> StaticEmbeddings::read_table() const { return read_as_floats(*file, table); }

bool holds_static_model(const fs::path& folder) {
  ModelFiles files;
  const std::vector<SentenceModule> modules =
      read_modules(files.optional_json(folder / "modules.json"), folder);
  if (!modules.empty()) return modules[0].is_standard && modules[0].name == "StaticEmbedding";
  return files.optional_json(folder / "config.json")["model_type"].string_or("") == "model2vec";
}

std::shared_ptr<const Model> load_static_model(const fs::path& folder,
                                               const ModelOptions& options) {
  if (options.task != TaskKind::kAuto && options.task != TaskKind::kEmbed) {
    throw ModelError("{} holds static embeddings, which have no head for --task {}",
                     folder.string(), name_of(options.task));
  }
  ModelFiles files;
  const SentenceModules modules(files, folder);
  auto model = std::make_shared<Model>();
  model->architecture = "static";
  model->embedding = modules.for_static_embedding(files);

  const fs::path& inner = modules.encoder_folder();
  if (!is_present(inner / "model.safetensors")) {
    throw MissingWeights("{} has no model.safetensors for its StaticEmbedding", inner.string());
  }
  const StaticTensors tensors(files.open(inner / "model.safetensors"));
  // Only sentence-transformers can read model2vec's tensors without their config.json.
  const JsonValue config =
      tensors.is_model2vec() ? files.optional_json(inner / "config.json") : JsonValue();
  const bool is_model2vec = static_cast<bool>(config);

  const fs::path tokenizer_file = inner / "tokenizer.json";
  files.record(tokenizer_file);
  const auto [tokenizer, unknown_id] = load_static_tokenizer(
      tokenizer_file, is_model2vec ? StaticRules::kModel2Vec : StaticRules::kSentenceTransformers);
  StaticEmbeddings embeddings = tensors.embeddings(tokenizer->vocabulary_size());
  if (is_model2vec) {
    if (unknown_id) embeddings.tokens[*unknown_id].row = StaticEmbeddings::kLeftOut;
    model->embedding.normalizes = config["normalize"].bool_or(false);
  }

  if (options.max_length) {
    model->max_tokens = *options.max_length;
    model->max_tokens_source = "--max-length";
  } else {
    choose_static_limit(*model,
                        is_model2vec ? config["max_length"]
                                     : JsonValue::read(tokenizer_file)["truncation"]["max_length"],
                        is_model2vec);
  }
  model->tokenizer = tokenizer;
  model->output_width = static_cast<int>(embeddings.table.shape[1]);
  model->embedding.width =
      std::min(model->output_width, modules.truncate_dim().value_or(model->output_width));
  model->static_embeddings = std::make_shared<const StaticEmbeddings>(std::move(embeddings));
  model->files = files.paths();
  model->weight_files = files.weight_files();
  return model;
}

}  // namespace stoker
