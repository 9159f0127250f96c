#include <array>
#include <cmath>

#include <arrow/array/builder_binary.h>

#include "task/task_fixture.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

TinyModel entailment_model() {
  TinyModel tiny = TinyModel::classifier();
  tiny.config["id2label"] = R"({"0": "ENTAILMENT", "1": "neutral", "2": "contradiction"})";
  return tiny;
}

ModelOptions with_labels(std::vector<std::string> labels, std::string pattern = "{}") {
  ModelOptions options;
  options.labels = std::move(labels);
  options.prompt_template = std::move(pattern);
  return options;
}

auto making_zero_shot(const ModelOptions& options, const TinyModel& tiny = entailment_model()) {
  return [=] { task_of(tiny, options); };
}

TEST(ZeroShot, CutsTheTextAndNeverTheHypothesis) {
  ModelOptions options = with_labels({"x", "yyy"});
  options.max_length = 8;
  const auto task = task_of(entailment_model(), options);
  const PreparedRows rows = prepare(*task, R"(["ab", null, "abc"])");
  EXPECT_THAT(rows.first_sequence, ElementsAre(0, 2, 2, 4));
  EXPECT_THAT(rows.tokens().offsets, ElementsAre(0, 6, 14, 21, 29));
  EXPECT_THAT(std::vector(rows.tokens().types.begin() + 21, rows.tokens().types.end()),
              ElementsAre(0, 0, 0, 0, 1, 1, 1, 1));
  EXPECT_EQ(rows.truncated_rows.size(), 1U);
  EXPECT_EQ(task->passes_per_row(), 2);
}

TEST(ZeroShot, FailsOnlyTheRowWhoseOutputIsNotFinite) {
  ModelOptions options = with_labels({"x", "y"});
  options.logits = true;
  const FinishedRows finished = finish(*task_of(entailment_model(), options), R"(["a", null, "b"])",
                                       {0, 0, 0, NAN, 0, 0, 1, 9, 9, 2, 9, 9});
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(0, "finite")));
  EXPECT_THAT(finished.columns, ElementsAre(holds_values(R"([null, null, "y"])"),
                                            holds_values("[null, null, 0.731059]"),
                                            holds_values("[null, null, [1, 2]]")));
}

TEST(ZeroShot, AsksForTheIndexIfNoOutputIsNamedEntailment) {
  ModelOptions options = with_labels({"x", "y"});
  EXPECT_THAT(making_zero_shot(options, TinyModel::classifier()),
              throws<UsageError>("bad, fair, good", "--entailment-index"));
  options.entailment_index = 3;
  EXPECT_THAT(making_zero_shot(options), throws<UsageError>("--entailment-index", "0 to 2"));
  options.entailment_index = 1;
  EXPECT_THAT(
      finish(*task_of(TinyModel::classifier(), options), R"(["a"])", {0, 1, 0, 9, 0, 9}).columns,
      ElementsAre(holds_values(R"(["x"])"), holds_values("[0.731059]")));
}

TEST(ZeroShot, RefusesLabelsAndTemplatesThatCannotWork) {
  EXPECT_THAT(making_zero_shot(with_labels({" ", ""})), throws<UsageError>("--labels", "not 0"));
  EXPECT_THAT(making_zero_shot(with_labels({"x", " x"})), throws<UsageError>("'x' twice"));
  EXPECT_THAT(making_zero_shot(with_labels({"x\ny"})), throws<UsageError>("line break"));
  EXPECT_THAT(making_zero_shot(with_labels({"\u200b"})), throws<UsageError>("no token"));
  EXPECT_THAT(making_zero_shot(with_labels({std::string(125, '!')})),
              throws<UsageError>("no room", "128"));
  for (const char* pattern : {"none", "{{}}", "{} {}", "{} {0}", "{1}", "{label}", "{"}) {
    EXPECT_THAT(making_zero_shot(with_labels({"x"}, pattern)),
                throws<UsageError>("--template", pattern));
  }
  ModelOptions windows = with_labels({"x"});
  windows.long_texts = LongTexts::kWindow;
  EXPECT_THAT(making_zero_shot(windows), throws<UsageError>("--long window"));
}

TinyModel reranking_model() {
  TinyModel tiny = TinyModel::classifier();
  tiny.config["id2label"] = R"({"0": "LABEL_0"})";
  tiny.config["sbert_ce_default_activation_function"] = R"("torch.nn.modules.activation.Sigmoid")";
  tiny.add_linear("classifier", 1, TinyModel::kWidth);
  return tiny;
}

TEST(Rerank, HasAResultOnlyForTwoValidTextsAndAFiniteScore) {
  const auto task = task_of(reranking_model());
  arrow::BinaryBuilder passages;
  std::array<const char*, 5> values = {"cde", "a", nullptr, "\xff", ""};
  ASSERT_TRUE(passages.AppendValues(values.data(), values.size()).ok());
  const PreparedRows rows = prepare_columns(
      *task,
      {column_of(arrow::utf8(), R"(["ab", null, "a", "a", ""])"), passages.Finish().ValueOrDie()});
  EXPECT_THAT(rows.tokens().types, ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 1));
  EXPECT_THAT(rows.errors, ElementsAre(is_row_error(3, "UTF-8")));

  const FinishedRows finished =
      task->finish(rows, ModelOutputs(arrow::Buffer::FromVector(std::vector<float>{2, INFINITY})));
  EXPECT_THAT(finished.columns, ElementsAre(holds_values("[0.880797, null, null, null, null]")));
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(4, "finite")));
}

TEST(Rerank, RefusesAModelThatItCouldOnlyApproximate) {
  TinyModel tiny = reranking_model();
  tiny.config["sentence_transformers"] = R"({"activation_fn": "own.Squash"})";
  EXPECT_THAT(loading(tiny), throws<ModelError>("activation_fn", "own.Squash"));

  tiny = reranking_model();
  tiny.config["type_vocab_size"] = "1";
  tiny.tensors["embeddings.token_type_embeddings.weight"] = tiny.random({1, TinyModel::kWidth});
  EXPECT_THAT([&] { task_of(tiny); }, throws<ModelError>("type_vocab_size"));
}

}  // namespace
}  // namespace stoker::test
