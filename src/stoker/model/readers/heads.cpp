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
  return Pooling::kFirst;
}

}  // namespace

void add_sequence_head(Network& network, const Architecture& architecture, const JsonValue& config,
                       const Weights& weights, int labels) {
  const ClassifierNames& names = architecture.classifier;
  const int width = network.hidden_width();
  network.pooling = {Pooling::kFirst};
  if (!names.dense.empty()) {
    network.head = {{weights.linear(std::string(names.dense), width, width), names.activation}};
  }
  if (architecture.family == Family::kDeberta) {
    network.head.front().activation = read_activation(config["pooler_hidden_act"]);
  } else if (architecture.family == Family::kModernBert) {
    network.pooling = {read_modernbert_pooling(config["classifier_pooling"])};
    network.head = {read_modernbert_step({architecture, config, weights})};
  } else if (architecture.family == Family::kDinov2) {
    network.pooling.push_back(Pooling::kMeanAfterFirst);
  }
  network.head.push_back({weights.linear(std::string(names.out), labels, network.pooled_width())});
}

void add_token_head(Network& network, const Architecture& architecture, const JsonValue& config,
                    const Weights& weights, int labels) {
  network.pooling = {};
  if (architecture.family == Family::kModernBert) {
    network.head = {read_modernbert_step({architecture, config, weights})};
  }
  network.head.push_back({weights.linear("classifier", labels, network.hidden_width())});
}

}  // namespace stoker
