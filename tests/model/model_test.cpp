#include "model/loading.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

TinyModel with_config(TinyModel tiny, const std::string& key, const std::string& json) {
  tiny.config[key] = json;
  return tiny;
}

TinyModel saved_as(const std::string& model_class) {
  return with_config(TinyModel::classifier(), "architectures", "[\"" + model_class + "\"]");
}

TEST(LoadModel, EmbedsByMeanPoolingWhereThereIsNoHead) {
  for (const char* model_class : {"BertModel", "BertForMaskedLM", "BertForPreTraining"}) {
    const auto model = load(saved_as(model_class));
    EXPECT_EQ(model->architecture, "bert");
    EXPECT_EQ(model->task, TaskKind::kEmbed);
    EXPECT_THAT(model->transformer.pooling, ElementsAre(Pooling::kMean));
    EXPECT_TRUE(model->transformer.head.empty());
    EXPECT_EQ(model->embedding.width, TinyModel::kWidth);
  }
}

TEST(LoadModel, RefusesAnotherTasksHeadUnlessAskedToEmbed) {
  for (const char* model_class : {"BertForQuestionAnswering", "BertForMultipleChoice",
                                  "BertLMHeadModel", "BertWithTwoHeads"}) {
    EXPECT_THAT(loading(saved_as(model_class)), throws<ModelError>(model_class, "--task embed"));
    EXPECT_EQ(load(saved_as(model_class), for_task(TaskKind::kEmbed))->transformer.output_width(),
              TinyModel::kWidth);
  }
}

TEST(LoadModel, ClassifiesOnlyWithAHeadThatCouldBeAClassifiers) {
  const ModelOptions classify = for_task(TaskKind::kClassify);
  for (const char* model_class : {"BertModel", "BertForTokenClassification"}) {
    EXPECT_THAT(loading(saved_as(model_class), classify),
                throws<ModelError>(model_class, "--task classify"));
  }
  EXPECT_EQ(load(saved_as("BertForTopics"), classify)->transformer.output_width(), 3);
}

TEST(LoadModel, ReadsLabelsInTheOrderOfTheirIds) {
  TinyModel tiny = TinyModel::classifier();
  tiny.add_linear("classifier", 11, TinyModel::kWidth);
  tiny.config["id2label"] = R"({"10": "k", "1": "b", "0": "a", "2": 7, "3": "d", "4": "e",
                                "5": "f", "6": "g", "7": "h", "8": "i", "9": "j"})";
  EXPECT_THAT(load(tiny)->classifier.labels,
              ElementsAre("a", "b", "7", "d", "e", "f", "g", "h", "i", "j", "k"));

  tiny.config.erase("id2label");
  EXPECT_THAT(loading(tiny), throws<ModelError>("classifier.weight", "[11, 32]", "[2, 32]"));
  tiny.add_linear("classifier", 2, TinyModel::kWidth);
  EXPECT_THAT(load(tiny)->classifier.labels, ElementsAre("LABEL_0", "LABEL_1"));
}

TEST(LoadModel, NamesWhatIsWrongOrUnsupportedInTheConfiguration) {
  struct Case {
    std::string key, json, complaint;
  };
  for (const auto& [key, json, complaint] : std::vector<Case>{
           {"model_type", R"("gpt2")", R"("gpt2" is not supported; these are: bert, distilbert)"},
           {"model_type", "null", "is missing"},
           {"hidden_act", R"("quick_gelu")", R"("quick_gelu" is not supported)"},
           {"position_embedding_type", R"("relative_key")", R"("relative_key" is not supported)"},
           {"is_decoder", "true", "not supported"},
           {"quantization_config", R"({"load_in_8bit": true})", "not supported"},
           {"auto_map", R"({"AutoModel": "own.Model"})", "not supported"},
           {"pruned_heads", R"({"0": [1]})", "not supported"},
           {"problem_type", R"("ordinal")", R"("ordinal" is not supported)"},
           {"hidden_size", R"("32")", R"(must be a whole number, not "32")"},
           {"num_hidden_layers", "0", "must be from 1"},
           {"vocab_size", "99999999999", "must be from 1"},
           {"num_attention_heads", "5", "must divide hidden_size"},
           {"layer_norm_eps", "[1]", "must be a number, not a list"},
           {"layer_norm_eps", "-1", "must be from 0 to 1"},
           {"architectures", R"("BertModel")", "must be a list"},
           {"id2label", R"(["a", "b", "c"])", "must be an object"},
           {"id2label", R"({"1": "a", "2": "b", "3": "c"})", "id2label.0 is missing"},
       }) {
    EXPECT_THAT(loading(with_config(TinyModel::classifier(), key, json)),
                throws<ModelError>("config.json", key, complaint));
  }
}

TEST(LoadModel, AcceptsFeaturesThatAreSavedButOff) {
  TinyModel tiny = TinyModel::embedder();
  tiny.config.insert({{"is_decoder", "false"},
                      {"pruned_heads", "{}"},
                      {"quantization_config", "null"},
                      {"position_embedding_type", R"("absolute")"}});
  EXPECT_EQ(load(tiny)->transformer.layers.size(), TinyModel::kLayers);
}

TEST(LoadModel, NamesAFolderThatIsNotAModel) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { load_model(folder.path() / "absent", {}); },
              throws<ModelError>("absent", "not a folder"));
  EXPECT_THAT([&] { load_model(folder.path(), {}); }, throws<ModelError>("config.json"));
  folder.write("config.json", "[]");
  EXPECT_THAT([&] { load_model(folder.path(), {}); },
              throws<ModelError>("config.json", "must be an object"));
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT([&] { load_model(folder.path(), {}); }, throws<ModelError>("PEFT adapter"));
}

TEST(LoadModel, DoesNotTakeABrokenLinkForAnAbsentFile) {
  const TemporaryFolder folder;
  const std::filesystem::path path = TinyModel::embedder().write(folder);
  std::filesystem::create_symlink("never-downloaded", path / "modules.json");
  EXPECT_THAT([&] { load_model(path, {}); }, throws<ModelError>("modules.json", "No such file"));
}

TEST(LoadModel, RefusesATokenizerWithMoreTokensThanEmbeddings) {
  TinyModel tiny = TinyModel::embedder();
  tiny.files["vocab.txt"] += "extra\n";
  EXPECT_THAT(loading(tiny), throws<ModelError>("194 tokens", "only 193"));
}

TEST(LoadModel, ListsEachFileThatItReadOnce) {
  TinyModel tiny = TinyModel::classifier();
  tiny.files["README.md"] = "unread";
  const auto model = load(tiny);
  std::vector<std::string> names;
  for (const std::filesystem::path& file : model->files) names.push_back(file.filename());
  EXPECT_THAT(names, testing::UnorderedElementsAre("config.json", "model.safetensors", "vocab.txt",
                                                   "tokenizer_config.json"));
}

TEST(LengthLimit, IsThePositionTablesWhereTheTokenizerAsksForNoLess) {
  TinyModel tiny = TinyModel::classifier();
  for (const char* limit : {"null", "1e30", "1000000000000000019884624838656", "512"}) {
    tiny.files["tokenizer_config.json"] = fmt::format(R"({{"model_max_length": {}}})", limit);
    const auto model = load(tiny);
    EXPECT_EQ(model->max_tokens, TinyModel::kMaxTokens);
    EXPECT_EQ(model->max_tokens_source, "config.json");
  }
  tiny.config["model_type"] = R"("roberta")";
  tiny.files["tokenizer_config.json"] = R"({"tokenizer_class": "BertTokenizer"})";
  EXPECT_EQ(load(tiny, for_task(TaskKind::kEmbed))->max_tokens, TinyModel::kMaxTokens - 2);
}

TEST(LengthLimit, ComesFromTheTokenizerUnlessTheFlagIsGiven) {
  TinyModel tiny = TinyModel::classifier();
  tiny.files["tokenizer_config.json"] = R"({"model_max_length": 40})";
  EXPECT_EQ(load(tiny)->max_tokens, 40);
  EXPECT_EQ(load(tiny)->max_tokens_source, "tokenizer_config.json");

  ModelOptions options;
  for (const int allowed : {3, 128}) {
    options.max_length = allowed;
    EXPECT_EQ(load(tiny, options)->max_tokens, allowed);
  }
  EXPECT_EQ(load(tiny, options)->max_tokens_source, "--max-length");
  for (const int refused : {2, 129}) {
    options.max_length = refused;
    EXPECT_THAT(loading(tiny, options), throws<UsageError>("--max-length", "from 3 to 128"));
  }
}

TEST(LengthLimit, NamesASavedLimitThatLeavesNoRoom) {
  TinyModel tiny = TinyModel::classifier();
  tiny.files["tokenizer_config.json"] = R"({"model_max_length": -1})";
  EXPECT_THAT(loading(tiny), throws<ModelError>("model_max_length", "--max-length"));
}

}  // namespace
}  // namespace stoker::test
