#pragma once

// A tiny random BERT, as a model folder:
//
//   const TemporaryFolder folder;
//   const auto model = load_model(TinyModel::embedder().write(folder), settings);

#include <cstdint>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "support/temporary_folder.h"

namespace stoker::test {

/// The content of a safetensors file with this header and these bytes after it.
inline std::string safetensors_content(std::string_view header, std::string_view data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(data);
}

struct TinyTensor {
  std::vector<int> shape;
  std::vector<float> values;
};

inline std::string safetensors_content(const std::map<std::string, TinyTensor>& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header += ",\"" + name + R"(":{"dtype":"F32","shape":[)";
    for (const int size : tensor.shape) header += std::to_string(size) + ",";
    header.back() = ']';
    header += ",\"data_offsets\":[" + std::to_string(data.size()) + ",";
    data.append(reinterpret_cast<const char*>(tensor.values.data()),
                tensor.values.size() * sizeof(float));
    header += std::to_string(data.size()) + "]}";
  }
  return safetensors_content(header + "}", data);
}

/// Its tokenizer makes one token of each ASCII letter, digit and punctuation mark, and adds two: a
/// text of n such characters has n + 2 tokens. The members may be changed before `write`.
class TinyModel {
 public:
  static constexpr int kWidth = 32;
  static constexpr int kMlpWidth = 64;
  static constexpr int kLayers = 2;
  static constexpr int kMaxTokens = 128;

  /// Gives kWidth values a row: the mean of the token vectors.
  static TinyModel embedder(unsigned seed = 1) { return TinyModel(seed); }

  /// Chooses between the labels "bad", "fair" and "good".
  static TinyModel classifier(unsigned seed = 1) {
    TinyModel model(seed);
    model.config["architectures"] = R"(["BertForSequenceClassification"])";
    model.config["id2label"] = R"({"0": "bad", "1": "fair", "2": "good"})";
    model.add_linear("pooler.dense", kWidth, kWidth);
    model.add_linear("classifier", 3, kWidth);
    return model;
  }

  std::map<std::string, std::string> config;  ///< config.json: each key's value, as JSON.
  std::map<std::string, TinyTensor> tensors;  ///< model.safetensors
  std::map<std::string, std::string> files;   ///< The content of other files, written last.

  /// Writes the model to the subfolder `name`, and returns the path of that.
  std::filesystem::path write(const TemporaryFolder& folder,
                              const std::filesystem::path& name = "model") const {
    std::string json;
    for (const auto& [key, value] : config) {
      json.append(json.empty() ? "{\"" : ", \"").append(key).append("\": ").append(value);
    }
    folder.write(name / "config.json", json + "}");
    if (!tensors.empty()) folder.write(name / "model.safetensors", safetensors_content(tensors));
    for (const auto& [file, content] : files) folder.write(name / file, content);
    return folder.path() / name;
  }

  /// The next random values, within `spread` of `centre`.
  TinyTensor random(const std::vector<int>& shape, float spread = 0.3F, float centre = 0) {
    size_t count = 1;
    for (const int size : shape) count *= size;
    TinyTensor tensor{shape, std::vector<float>(count)};
    std::uniform_real_distribution<float> distribution(centre - spread, centre + spread);
    for (float& value : tensor.values) value = distribution(generator_);
    return tensor;
  }

  void add_linear(const std::string& module, int outputs, int inputs) {
    tensors[module + ".weight"] = random({outputs, inputs});
    tensors[module + ".bias"] = random({outputs});
  }

 private:
  explicit TinyModel(unsigned seed) : generator_(seed) {
    const int vocabulary_size = add_tokenizer();
    config = {
        {"model_type", R"("bert")"},
        {"architectures", R"(["BertModel"])"},
        {"vocab_size", std::to_string(vocabulary_size)},
        {"hidden_size", std::to_string(kWidth)},
        {"intermediate_size", std::to_string(kMlpWidth)},
        {"num_hidden_layers", std::to_string(kLayers)},
        {"num_attention_heads", "2"},
        {"max_position_embeddings", std::to_string(kMaxTokens)},
    };
    tensors["embeddings.word_embeddings.weight"] = random({vocabulary_size, kWidth}, 1);
    tensors["embeddings.position_embeddings.weight"] = random({kMaxTokens, kWidth});
    tensors["embeddings.token_type_embeddings.weight"] = random({2, kWidth});
    add_layer_norm("embeddings.LayerNorm");
    for (int index = 0; index < kLayers; ++index) {
      const std::string layer = "encoder.layer." + std::to_string(index);
      for (const char* name : {"self.query", "self.key", "self.value", "output.dense"}) {
        add_linear(layer + ".attention." + name, kWidth, kWidth);
      }
      add_layer_norm(layer + ".attention.output.LayerNorm");
      add_linear(layer + ".intermediate.dense", kMlpWidth, kWidth);
      add_linear(layer + ".output.dense", kWidth, kMlpWidth);
      add_layer_norm(layer + ".output.LayerNorm");
    }
  }

  /// Returns the number of tokens.
  int add_tokenizer() {
    std::string& vocabulary = files["vocab.txt"] = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
    int size = 5;
    for (char character = '!'; character <= '~'; ++character, size += 2) {
      vocabulary += {character, '\n', '#', '#', character, '\n'};
    }
    files["tokenizer_config.json"] = R"({"do_lower_case": true})";
    return size;
  }

  void add_layer_norm(const std::string& module) {
    tensors[module + ".weight"] = random({kWidth}, 0.3F, 1);
    tensors[module + ".bias"] = random({kWidth});
  }

  std::mt19937 generator_;
};

}  // namespace stoker::test
