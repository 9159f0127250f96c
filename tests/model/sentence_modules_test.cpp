#include "model/loading.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

/// modules.json for these classes, the first in `encoder_path` and each other in a folder named
/// after it.
std::string module_list(const std::vector<std::string>& classes, const char* encoder_path = "") {
  std::string list;
  for (const std::string& name : classes) {
    list += fmt::format(R"({}{{"path": "{}", "type": "sentence_transformers.models.{}"}})",
                        list.empty() ? "[" : ",", list.empty() ? encoder_path : name, name);
  }
  return list + "]";
}

/// Mean pooling, Dense to 16, Normalize.
TinyModel sentence_model() {
  TinyModel tiny = TinyModel::embedder();
  tiny.files["modules.json"] =
      module_list({"Transformer", "Pooling", "Dropout", "Dense", "Normalize"});
  tiny.files["Pooling/config.json"] = R"({"pooling_mode": "mean"})";
  tiny.files["Dense/config.json"] = R"({"in_features": 32, "out_features": 16, "bias": false})";
  tiny.files["Dense/model.safetensors"] =
      safetensors_content({{"linear.weight", tiny.random({16, 32})}});
  return tiny;
}

std::vector<Pooling> pooling_of(const std::string& config) {
  TinyModel tiny = TinyModel::embedder();
  tiny.files["modules.json"] = module_list({"Transformer", "Pooling"});
  tiny.files["Pooling/config.json"] = config;
  return load(tiny)->transformer.pooling;
}

TEST(SentenceModules, BecomeTheTransformersHead) {
  const auto model = load(sentence_model());
  const std::vector<HeadStep>& head = model->transformer.head;
  ASSERT_EQ(head.size(), 2);
  EXPECT_EQ(head[0].activation, Activation::kTanh);
  EXPECT_FALSE(head[0].linear.bias);
  EXPECT_TRUE(head[1].normalizes());
  EXPECT_EQ(model->embedding.width, 16);
}

TEST(SentenceModules, PoolInTheListedOrderOrTheFixedOrderOfTheFlags) {
  using enum Pooling;
  EXPECT_THAT(pooling_of(R"({"pooling_mode": ["lasttoken", "cls"]})"), ElementsAre(kLast, kCls));
  EXPECT_THAT(pooling_of(R"({"pooling_mode_lasttoken": true, "pooling_mode_mean_tokens": true,
                             "pooling_mode_max_tokens": true, "pooling_mode_cls_token": false})"),
              ElementsAre(kMax, kMean, kLast));
  EXPECT_THAT(pooling_of(R"({"pooling_mode_cls_token": false})"), ElementsAre(kMean));
  EXPECT_THAT(pooling_of(R"({"pooling_mode": "max", "pooling_mode_cls_token": true})"),
              ElementsAre(kMax));
}

TEST(SentenceModules, MayKeepTheEncoderInASubfolder) {
  const TemporaryFolder folder;
  TinyModel::embedder().write(folder, "0_Transformer");
  folder.write("modules.json", module_list({"Transformer", "Pooling"}, "0_Transformer"));
  folder.write("Pooling/config.json", "{}");
  folder.write("0_Transformer/sentence_roberta_config.json", R"({"max_seq_length": 20})");
  EXPECT_EQ(load_model(folder.path(), {})->max_tokens, 20);
}

TEST(SentenceModules, SetTheLengthLimitOverTheTokenizersButNotPastThePositions) {
  TinyModel tiny = sentence_model();
  tiny.files["tokenizer_config.json"] = R"({"model_max_length": 32})";
  EXPECT_EQ(load(tiny)->max_tokens, 32);
  tiny.files["sentence_bert_config.json"] = R"({"max_seq_length": 64})";
  EXPECT_EQ(load(tiny)->max_tokens, 64);
  EXPECT_EQ(load(tiny)->max_tokens_source, "sentence_bert_config.json");
  tiny.files["sentence_bert_config.json"] = R"({"max_seq_length": 130})";
  EXPECT_EQ(load(tiny)->max_tokens, TinyModel::kMaxTokens);
}

TEST(SentenceModules, AreIgnoredWhenAskedToClassify) {
  TinyModel tiny = TinyModel::classifier();
  tiny.files["modules.json"] = module_list({"Transformer"});
  tiny.files["config_sentence_transformers.json"] = R"({"model_type": "CrossEncoder"})";
  EXPECT_EQ(load(tiny)->task, TaskKind::kRerank);
  EXPECT_THAT(loading(tiny, for_task(TaskKind::kEmbed)), throws<ModelError>("CrossEncoder"));
  EXPECT_EQ(load(tiny, for_task(TaskKind::kClassify))->transformer.output_width(), 3);
}

TEST(SentenceModules, NameWhatIsWrongOrUnsupported) {
  struct Case {
    std::string file, content, complaint;
  };
  for (const auto& [file, content, complaint] : std::vector<Case>{
           {"modules.json", module_list({"Transformer", "Pooling", "LayerNorm"}), "LayerNorm"},
           {"modules.json", module_list({"StaticEmbedding", "Dense"}), "only Normalize may follow"},
           {"modules.json", module_list({"Transformer", "Dense", "Pooling"}), "models.Dense"},
           {"modules.json", module_list({"Transformer"}), "Pooling"},
           {"modules.json", module_list({"Transformer", "Pooling"}, "/etc"), "out of the model's"},
           {"modules.json", R"([{"path": "", "type": "own.Transformer"}])", "own.Transformer"},
           {"modules.json", R"({"0": "Transformer"})", "must be a list"},
           {"Pooling/config.json", R"({"pooling_mode": "median"})", "median"},
           {"Pooling/config.json", R"({"pooling_mode": []})", "pooling_mode"},
           {"Pooling/config.json", R"({"include_prompt": "no"})", "true or false"},
           {"Dense/config.json", R"({"in_features": 64})", "in_features must be 32"},
           {"Dense/config.json", R"({"use_residual": true})", "use_residual"},
           {"Dense/config.json",
            R"({"in_features": 32, "out_features": 16, "activation_function": "torch.nn.ELU"})",
            "torch.nn.ELU"},
           {"Normalize/config.json", R"({"module_input_name": "token_embeddings"})",
            "token_embeddings"},
           {"sentence_bert_config.json", R"({"transformer_task": "fill-mask"})", "fill-mask"},
           {"sentence_bert_config.json",
            R"({"modality_config": {"text": {"method_output_name": "pooler_output"}}})",
            "pooler_output"},
           {"sentence_bert_config.json", R"({"config_args": {"num_hidden_layers": 1}})",
            "num_hidden_layers"},
           {"sentence_bert_config.json",
            R"({"processing_kwargs": {"text": {"add_special_tokens": false}}})",
            "add_special_tokens"},
           {"sentence_bert_config.json", R"({"max_seq_length": "256"})", "must be a number"},
           {"config_sentence_transformers.json", R"({"model_type": "SparseEncoder"})",
            "SparseEncoder"},
           {"config_sentence_transformers.json", R"({"default_prompt_name": "passage"})",
            "not one of the prompts"},
       }) {
    TinyModel tiny = sentence_model();
    tiny.files[file] = content;
    EXPECT_THAT(loading(tiny), throws<ModelError>(file, complaint));
  }
}

}  // namespace
}  // namespace stoker::test
