#include <cmath>

#include "task/task_fixture.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

TinyModel classifier_for(const std::string& problem_type, bool one_output = false) {
  TinyModel tiny = TinyModel::classifier();
  if (!problem_type.empty()) tiny.config["problem_type"] = '"' + problem_type + '"';
  if (one_output) {
    tiny.config["id2label"] = R"({"0": "spam"})";
    tiny.add_linear("classifier", 1, TinyModel::kWidth);
  }
  return tiny;
}

ModelOptions with_top(int count, bool logits = false) {
  ModelOptions options;
  options.top_k = count;
  options.logits = logits;
  return options;
}

std::vector<std::string> field_names(const Task& task) {
  std::vector<std::string> names;
  for (const auto& field : task.result_fields()) names.push_back(field->name());
  return names;
}

TEST(Classify, TakesTheSoftmaxOfSingleLabelLogits) {
  for (const char* problem_type : {"", "single_label_classification"}) {
    const auto task = task_of(classifier_for(problem_type), with_top(2, true));
    EXPECT_THAT(field_names(*task), ElementsAre("prediction", "confidence", "top", "logits"));
    EXPECT_THAT(finish(*task, R"(["a", null, "b"])", {2, 1, -1, -1, 1, 2}).columns,
                ElementsAre(holds_values(R"(["bad", null, "good"])"),
                            holds_values("[0.705385, null, 0.705385]"),
                            holds_values(R"([[["bad", 0.705385], ["fair", 0.259496]], null,
                                             [["good", 0.705385], ["fair", 0.259496]]])"),
                            holds_values("[[2, 1, -1], null, [-1, 1, 2]]")));
  }
}

TEST(Classify, TakesTheSigmoidOfMultiLabelLogitsAndListsNoMoreLabelsThanThereAre) {
  const auto task = task_of(classifier_for("multi_label_classification"), with_top(10));
  EXPECT_THAT(task->result_fields().at(2)->ToString(),
              "top: list<item: struct<label: string, confidence: float>>");
  EXPECT_THAT(finish(*task, R"(["a"])", {2, 1, -1}).columns,
              ElementsAre(holds_values(R"(["bad"])"), holds_values("[0.880797]"),
                          holds_values(
                              R"([[["bad", 0.880797], ["fair", 0.731059], ["good", 0.268941]]])")));
}

TEST(Classify, TakesTheSigmoidOfASingleLogit) {
  EXPECT_THAT(finish(*task_of(classifier_for("", true)), R"(["a", "b"])", {-1, -1000}).columns,
              ElementsAre(holds_values(R"(["spam", "spam"])"), holds_values("[0.268941, 0]")));
}

TEST(Classify, GivesARegressionHeadsOutputsAsTheyAre) {
  const auto one = task_of(classifier_for("regression", true));
  EXPECT_THAT(field_names(*one), ElementsAre("value"));
  EXPECT_THAT(finish(*one, R"([null, "a"])", {-3.5}).columns,
              ElementsAre(holds_values("[null, -3.5]")));
  EXPECT_THAT(finish(*task_of(classifier_for("regression")), R"(["a"])", {2, 1, -1}).columns,
              ElementsAre(holds_values("[[2, 1, -1]]")));
  EXPECT_THAT([] { task_of(classifier_for("regression"), with_top(1)); },
              throws<UsageError>("--top-k", "regression"));
}

TEST(Classify, SurvivesHugeLogitsAndBreaksTiesByTheLowerId) {
  EXPECT_THAT(finish(*task_of(TinyModel::classifier()), R"(["a"])", {-3e38F, 3e38F, 3e38F}).columns,
              ElementsAre(holds_values(R"(["fair"])"), holds_values("[0.5]")));
}

TEST(Classify, GivesNullInEveryColumnOfARowThatIsNotFinite) {
  const auto task = task_of(TinyModel::classifier(), with_top(1, true));
  const FinishedRows finished = finish(*task, R"(["a", "b"])", {0, NAN, 0, 0, 0, 0});
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(0, "finite")));
  EXPECT_THAT(finished.columns,
              ElementsAre(holds_values(R"([null, "bad"])"), holds_values("[null, 0.333333]"),
                          holds_values(R"([null, [["bad", 0.333333]]])"),
                          holds_values("[null, [0, 0, 0]]")));
}

TEST(Classify, KeepsItsColumnsWithOnlyNulls) {
  const auto task = task_of(TinyModel::classifier(), with_top(2, true));
  EXPECT_THAT(finish(*task, "[null]", {}).columns, testing::Each(holds_values("[null]")));
}

TEST(Classify, RefusesTheFlagsOfEmbed) {
  ModelOptions options;
  const auto making = [&] { task_of(TinyModel::classifier(), options); };
  options.prompt_name = "query";
  EXPECT_THAT(making, throws<UsageError>("--prompt-name", "--task embed"));
  options = {};
  options.prompt = "query: ";
  EXPECT_THAT(making, throws<UsageError>("--prompt ", "--task embed"));
}

}  // namespace
}  // namespace stoker::test
