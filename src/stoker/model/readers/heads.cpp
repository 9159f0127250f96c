#include "stoker/model/readers/heads.h"

#include "stoker/model/readers/checkpoint.h"

namespace stoker {
namespace {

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

void add_sequence_head(Transformer& transformer, const Architecture& architecture,
                       const JsonValue& config, const Weights& weights, int labels) {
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
    transformer.head = {read_modernbert_step({architecture, config, weights})};
  } else if (architecture.family == Family::kDinov2) {
    transformer.pooling.push_back(Pooling::kMeanOfPatches);
  }
  transformer.head.push_back(
      {weights.linear(std::string(names.out), labels, transformer.pooled_width())});
}

void add_token_head(Transformer& transformer, const Architecture& architecture,
                    const JsonValue& config, const Weights& weights, int labels) {
  transformer.pooling = {};
  if (architecture.family == Family::kModernBert) {
    transformer.head = {read_modernbert_step({architecture, config, weights})};
  }
  transformer.head.push_back({weights.linear("classifier", labels, transformer.hidden_size())});
}

}  // namespace stoker
