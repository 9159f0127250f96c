#include "stoker/model/readers/classifier.h"

namespace stoker {
namespace {

int count_labels(const JsonValue& config) {
  if (const size_t named = config["id2label"].members().size(); named > 0) {
    return static_cast<int>(named);
  }
  return config["num_labels"].size_or(2);
}

std::vector<std::string> read_labels(const JsonValue& id2label, int count) {
  std::vector<std::string> labels;
  for (int id = 0; id < count; ++id) {
    const JsonValue label = id2label[std::to_string(id)];
    if (!id2label.is_set()) {
      labels.push_back("LABEL_" + std::to_string(id));
    } else if (label.is_number()) {
      labels.push_back(std::to_string(label.as_integer(INT32_MIN, INT32_MAX)));
    } else {
      labels.push_back(label.as_string());
    }
  }
  return labels;
}

/// The rule of transformers' text-classification pipeline.
Scoring read_scoring(const JsonValue& problem_type, int labels) {
  const std::string problem = problem_type.string_or("single_label_classification");
  if (problem == "regression") return Scoring::kNone;
  if (problem == "multi_label_classification") return Scoring::kSigmoid;
  if (problem != "single_label_classification") problem_type.refuse();
  return labels == 1 ? Scoring::kSigmoid : Scoring::kSoftmax;
}

HeadStep read_modernbert_step(const Checkpoint& checkpoint) {
  const int width = checkpoint.width();
  return {checkpoint.weights.linear("head.dense", width, width,
                                    checkpoint.bias("classifier_bias", Bias::kAbsent)),
          read_activation(checkpoint.config["classifier_activation"]),
          checkpoint.norm("head.norm", checkpoint.bias("norm_bias", Bias::kAbsent))};
}

Pooling read_modernbert_pooling(const JsonValue& setting) {
  if (setting.string_or("cls") == "mean") return Pooling::kMean;
  setting.refuse_unless("cls");
  return Pooling::kCls;
}

}  // namespace

ClassifierConfig add_classifier(Transformer& transformer, const Checkpoint& checkpoint) {
  const auto& [architecture, config, weights] = checkpoint;
  const ClassifierNames& names = architecture.classifier;
  const int width = transformer.hidden_size();
  transformer.pooling = {Pooling::kCls};
  if (!names.dense.empty()) {
    transformer.head = {{weights.linear(std::string(names.dense), width, width), names.activation}};
  }
  if (architecture.family == Family::kDeberta) {
    transformer.head.front().activation = read_activation(config["pooler_hidden_act"]);
  } else if (architecture.family == Family::kModernBert) {
    transformer.pooling = {read_modernbert_pooling(config["classifier_pooling"])};
    transformer.head = {read_modernbert_step(checkpoint)};
  } else if (architecture.family == Family::kDinov2) {
    transformer.pooling.push_back(Pooling::kMeanOfPatches);
  } else if (architecture.is_decoder()) {
    transformer.pooling = {Pooling::kLast};
  }
  const Bias bias = architecture.is_decoder() ? Bias::kAbsent : Bias::kPresent;
  transformer.head.push_back({weights.linear(std::string(names.out), count_labels(config),
                                             transformer.pooled_width(), bias)});
  return read_classifier_config(config);
}

std::optional<int32_t> read_closing_padding_id(const Checkpoint& checkpoint) {
  if (!checkpoint.architecture.is_decoder()) return std::nullopt;
  const JsonValue id = checkpoint.config["pad_token_id"];
  if (id) return static_cast<int32_t>(id.as_integer(INT32_MIN, INT32_MAX));
  if (!id.is_stated() && checkpoint.architecture.family == Family::kGemma3) return 0;
  return std::nullopt;
}

ClassifierConfig add_token_classifier(Transformer& transformer, const Checkpoint& checkpoint) {
  const auto& [architecture, config, weights] = checkpoint;
  if (architecture.is_decoder()) {
    config["model_type"].fail("names a decoder, for which --task ner needs --engine torch");
  }
  transformer.pooling = {};
  if (architecture.family == Family::kModernBert) {
    transformer.head = {read_modernbert_step(checkpoint)};
  }
  transformer.head.push_back(
      {weights.linear("classifier", count_labels(config), transformer.hidden_size())});
  return read_classifier_config(config);
}

ClassifierConfig read_classifier_config(const JsonValue& config) {
  const int labels = count_labels(config);
  return {read_labels(config["id2label"], labels), read_scoring(config["problem_type"], labels)};
}

}  // namespace stoker
