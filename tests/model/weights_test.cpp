#include "stoker/model/weights.h"

#include <cmath>

#include "model/loading.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

constexpr const char* kLastShift = "encoder.layer.1.output.LayerNorm.bias";

TinyModel renamed(TinyModel tiny, const std::string& prefix, bool old_names) {
  std::map<std::string, TinyTensor> tensors;
  for (const auto& [name, tensor] : tiny.tensors) {
    std::string stored = prefix + name;
    if (const size_t norm = stored.find("LayerNorm."); old_names && norm != std::string::npos) {
      stored.resize(norm);
      stored += name.ends_with("weight") ? "LayerNorm.gamma" : "LayerNorm.beta";
    }
    tensors[stored] = tensor;
  }
  tiny.tensors = std::move(tensors);
  return tiny;
}

/// Moves the second layer to a shard of its own.
TinyModel sharded(TinyModel tiny) {
  std::map<std::string, std::map<std::string, TinyTensor>> shards;
  std::string index = R"({"weight_map": {)";
  for (const auto& [name, tensor] : tiny.tensors) {
    const char* shard = name.starts_with("encoder.layer.1") ? "2.safetensors" : "1.safetensors";
    shards[shard][name] = tensor;
    index += fmt::format(R"("{}": "{}",)", name, shard);
  }
  index.back() = '}';
  tiny.tensors.clear();
  tiny.files["model.safetensors.index.json"] = index + "}";
  for (const auto& [file, tensors] : shards) tiny.files[file] = safetensors_content(tensors);
  return tiny;
}

TEST(Weights, AreFoundUnderOldAndNewNamesWithAndWithoutThePrefixAndInShards) {
  const TinyModel tiny = TinyModel::embedder();
  for (const TinyModel& saved : {tiny, renamed(tiny, "", true), renamed(tiny, "bert.", false),
                                 renamed(tiny, "bert.", true), sharded(tiny)}) {
    const auto model = load(saved);
    EXPECT_EQ(values_of(model->transformer.embeddings.norm.value().weight),
              tiny.tensors.at("embeddings.LayerNorm.weight").values);
    EXPECT_EQ(values_of(model->transformer.layers[1].mlp_norm.bias),
              tiny.tensors.at(kLastShift).values);
    EXPECT_EQ(values_of(model->transformer.layers[1].attention.key.weight),
              tiny.tensors.at("encoder.layer.1.attention.self.key.weight").values);
  }
}

TEST(Weights, OutliveTheModelInACopyOfItsTransformer) {
  const TinyModel tiny = TinyModel::embedder();
  const Transformer transformer = load(tiny)->transformer;
  EXPECT_EQ(values_of(transformer.layers[1].mlp_norm.bias), tiny.tensors.at(kLastShift).values);
}

TEST(Weights, WidenSixteenBitValues) {
  const std::vector<uint16_t> bits = {0x3C00, 0xC100, 0x0001, 0x7BFF, 0xFC00, 0x3F80, 0xC020};
  const TemporaryFolder folder;
  folder.write(
      "model.safetensors",
      safetensors_content(R"({"half": {"dtype": "F16", "shape": [5], "data_offsets": [0, 10]},
                     "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [10, 14]},
                     "byte": {"dtype": "I8", "shape": [1], "data_offsets": [14, 15]}})",
                          std::string(reinterpret_cast<const char*>(bits.data()), 14) + "x"));
  ModelFiles files;
  const Weights weights(files, folder.path());
  EXPECT_THAT(values_of(weights.vector("half", 5)),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -INFINITY));
  EXPECT_THAT(values_of(weights.vector("brain", 2)), ElementsAre(1, -2.5));
  EXPECT_THAT([&] { weights.vector("byte", 1); }, throws<ModelError>("byte", "I8"));
}

TEST(Weights, NameAMissingMisshapenOrDoubledTensor) {
  TinyModel tiny = TinyModel::embedder();
  tiny.tensors[std::string("bert.") + kLastShift] = tiny.tensors[kLastShift];
  EXPECT_THAT(loading(tiny), throws<ModelError>(kLastShift, "twice"));

  tiny = TinyModel::embedder();
  tiny.tensors.erase(kLastShift);
  EXPECT_THAT(loading(tiny), throws<ModelError>("model.safetensors", kLastShift, "missing"));

  tiny = TinyModel::embedder();
  tiny.tensors["encoder.layer.0.output.dense.weight"].shape = {64, 32};
  EXPECT_THAT(loading(tiny), throws<ModelError>("0.output.dense.weight", "[64, 32]", "[32, 64]"));
}

TEST(Weights, NameAMissingOrStrayShard) {
  TinyModel tiny = sharded(TinyModel::embedder());
  tiny.files.erase("2.safetensors");
  EXPECT_THAT(loading(tiny), throws<ModelError>("2.safetensors is missing"));
  tiny.files["model.safetensors.index.json"] = R"({"weight_map": {"a": "x/../../1.safetensors"}})";
  EXPECT_THAT(loading(tiny), throws<ModelError>("weight_map.a", "out of the model's folder"));
}

TEST(Weights, SayHowToConvertAnotherFormat) {
  TinyModel tiny = TinyModel::embedder();
  tiny.tensors.clear();
  EXPECT_THAT(loading(tiny), throws<MissingWeights>("no model.safetensors or pytorch_model.bin"));
  tiny.files["tf_model.h5"] = "HDF";
  EXPECT_THAT(loading(tiny), throws<MissingWeights>("tf_model.h5", "save_pretrained"));
}

TEST(Weights, AreSafetensorsWhereAFolderHasBothFormats) {
  for (TinyModel tiny : {TinyModel::embedder(), sharded(TinyModel::embedder())}) {
    tiny.files["pytorch_model.bin"] = "damaged";
    EXPECT_NO_THROW(load(tiny));
  }
}

TEST(Weights, AreFoundBehindAWrappersPrefix) {
  const TinyModel tiny = TinyModel::embedder();
  for (const char* prefix : {"model.", "module.", "_orig_mod.", "0.auto_model.", "model.bert.",
                             "bert._orig_mod.", "encoder.", "my_bert.", "bert.bert."}) {
    EXPECT_EQ(values_of(load(renamed(tiny, prefix, true))->transformer.layers[1].mlp_norm.bias),
              tiny.tensors.at(kLastShift).values)
        << prefix;
  }
}

TEST(Weights, RefuseTwoWrappedModelsButReadTheOneThatTransformersWould) {
  TinyModel tiny = renamed(TinyModel::embedder(), "student.", false);
  tiny.tensors.merge(renamed(TinyModel::embedder(), "teacher.", false).tensors);
  EXPECT_THAT(loading(tiny), throws<ModelError>("model.safetensors", "student.", "teacher."));
  tiny.tensors.merge(renamed(TinyModel::embedder(), "bert.", false).tensors);
  EXPECT_NO_THROW(load(tiny));
}

TEST(Weights, TakeTorchCompileForAWrapper) {
  TinyModel tiny = renamed(TinyModel::embedder(), "_orig_mod.bert.", false);
  tiny.tensors["_orig_mod.fc.weight"] = tiny.random({2, 32});
  EXPECT_THAT(loading(tiny), throws<ModelError>("fc.weight", "--task embed"));
  EXPECT_NO_THROW(load(tiny, for_task(TaskKind::kEmbed)));
}

TEST(Weights, DropAWrappersHeadOnlyForAJobThatAsksToEmbed) {
  for (const char* head : {"fc.weight", "classifier.weight", "model.fc.weight"}) {
    TinyModel tiny = renamed(TinyModel::embedder(), "model.bert.", false);
    tiny.tensors[head] = tiny.random({2, 32});
    EXPECT_THAT(loading(tiny), throws<ModelError>("model.safetensors", head, "--task embed"));
    EXPECT_NO_THROW(load(tiny, for_task(TaskKind::kEmbed)));
  }
}

}  // namespace
}  // namespace stoker::test
