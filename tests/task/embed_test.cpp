#include <cmath>
#include <numeric>

#include <arrow/array/array_nested.h>

#include "stoker/task/result_columns.h"
#include "task/task_fixture.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

/// `options` is config_sentence_transformers.json.
TinyModel embedder_with(const std::string& options, const std::string& pooling = "{}") {
  TinyModel tiny = TinyModel::embedder();
  tiny.files["modules.json"] = R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                   {"path": "1", "type": "sentence_transformers.models.Pooling"}])";
  tiny.files["1/config.json"] = pooling;
  tiny.files["config_sentence_transformers.json"] = options;
  return tiny;
}

/// 0, 1, 2 and so on.
std::vector<float> counting_outputs(size_t sequences) {
  std::vector<float> outputs(sequences * TinyModel::kWidth);
  std::iota(outputs.begin(), outputs.end(), 0.0F);
  return outputs;
}

const arrow::ListArray& embeddings_of(const FinishedRows& finished) {
  return static_cast<const arrow::ListArray&>(*finished.columns.front());
}

std::vector<int32_t> offsets_of(const arrow::ListArray& lists) {
  return {lists.raw_value_offsets(), lists.raw_value_offsets() + lists.length() + 1};
}

TEST(Embed, SharesTheOutputBufferAroundNullRows) {
  const auto task = task_of(TinyModel::embedder());
  EXPECT_EQ(task->result_fields().at(0)->ToString(), "embedding: list<item: float>");

  std::vector<float> outputs = counting_outputs(2);
  const float* address = outputs.data();
  const FinishedRows finished = finish(*task, R"([null, "a", null, "b"])", std::move(outputs));
  const arrow::ListArray& lists = embeddings_of(finished);
  EXPECT_EQ(lists.values()->data()->GetValues<float>(1), address);
  EXPECT_THAT(offsets_of(lists), ElementsAre(0, 0, 32, 32, 64));
  EXPECT_TRUE(lists.IsNull(0) && lists.IsValid(1) && lists.IsNull(2) && lists.IsValid(3));
}

TEST(Embed, KeepsItsTypeWithOnlyNullsOrNoRows) {
  const auto task = task_of(TinyModel::embedder());
  EXPECT_THAT(finish(*task, "[null, null]", {}).columns, ElementsAre(holds_values("[null, null]")));
  EXPECT_THAT(finish(*task, "[]", {}).columns, ElementsAre(holds_values("[]")));
}

TEST(Embed, FailsOnlyTheRowsThatAreNotFiniteAndLeavesNothingBehindTheirNulls) {
  std::vector<float> outputs = counting_outputs(4);
  outputs[63] = NAN;
  outputs[64] = -INFINITY;
  const FinishedRows finished =
      finish(*task_of(TinyModel::embedder()), R"(["a", null, "b", "c", "d"])", outputs);
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(2, "finite"), is_row_error(3, "finite")));
  const arrow::ListArray& lists = embeddings_of(finished);
  EXPECT_EQ(lists.null_count(), 3);
  EXPECT_THAT(offsets_of(lists), ElementsAre(0, 32, 32, 32, 32, 64));
  EXPECT_THAT(lists.values()->Slice(31, 2), holds_values("[31, 96]"));
}

TEST(Embed, KeepsTheSavedNumberOfDimensions) {
  const auto task = task_of(embedder_with(R"({"truncate_dim": 2})"));
  EXPECT_THAT(finish(*task, R"(["a", null, "b"])", counting_outputs(2)).columns,
              ElementsAre(holds_values("[[0, 1], null, [32, 33]]")));
}

TEST(Embed, PutsTheChosenPromptBeforeEachText) {
  const TinyModel tiny = embedder_with(
      R"({"prompts": {"query": "q: ", "passage": "pass"}, "default_prompt_name": "query"})");
  const auto expect_prompted = [&](const ModelOptions& options, const std::string& whole) {
    const PreparedRows rows = prepare(*task_of(tiny, options), R"(["tide", null])");
    EXPECT_EQ(rows.tokens().ids, prepare(*task_of(TinyModel::embedder()), whole).tokens().ids);
    EXPECT_EQ(rows.tokens().unpooled_tokens, 0);
  };
  ModelOptions options;
  expect_prompted(options, R"(["q: tide"])");
  options.prompt_name = "passage";
  expect_prompted(options, R"(["passtide"])");
  options = {};
  options.prompt = "";
  expect_prompted(options, R"(["tide"])");
}

TEST(Embed, ThePromptIsTheJobsPrefix) {
  ModelOptions options;
  EXPECT_FALSE(prepare(*task_of(TinyModel::embedder()), R"(["a"])").tokens().prefix);
  options.prompt = "q: ";
  const PreparedRows rows = prepare(*task_of(TinyModel::embedder(), options), R"(["a"])");
  EXPECT_THAT(*rows.tokens().prefix, testing::ElementsAreArray(rows.tokens().ids.data(), 3));
}

TEST(Embed, LeavesThePromptAndTheOpeningTokenOutOfPoolingIfTheModelSaysSo) {
  TinyModel tiny = embedder_with("{}", R"({"include_prompt": false})");
  EXPECT_EQ(prepare(*task_of(tiny), R"(["a"])").tokens().unpooled_tokens, 0);

  ModelOptions options;
  options.prompt = "abc";
  const PreparedRows rows = prepare(*task_of(tiny, options), R"(["\u03a9", "", " d"])");
  EXPECT_EQ(rows.tokens().unpooled_tokens, 4);
  // With the unknown letter, the prompt's three tokens become one [UNK], and nothing is left.
  EXPECT_THAT(rows.errors, ElementsAre(is_row_error(0, "no token")));
  EXPECT_THAT(rows.tokens().offsets, ElementsAre(0, 5, 11));
  EXPECT_EQ(rows.tokens().ids.size(), 11);
}

TEST(Embed, RefusesAPromptThatCannotBeUsed) {
  ModelOptions options;
  const auto making = [&] { task_of(embedder_with(R"({"prompts": {"passage": "p"}})"), options); };
  options.prompt_name = "title";
  EXPECT_THAT(making, throws<UsageError>("--prompt-name", "title", "passage"));
  options.prompt = "p";
  EXPECT_THAT(making, throws<UsageError>("not both"));
  options.prompt_name.reset();
  options.prompt = "a b c";
  options.max_length = 5;
  EXPECT_THAT(making, throws<UsageError>("no room", "5 tokens", "--max-length"));
}

TEST(Embed, RefusesTheFlagsOfClassify) {
  ModelOptions options;
  const auto making = [&] { task_of(TinyModel::embedder(), options); };
  options.logits = true;
  EXPECT_THAT(making, throws<UsageError>("--logits", "--task classify"));
  options.top_k = 2;
  EXPECT_THAT(making, throws<UsageError>("--top-k", "--task classify"));
}

TEST(ResultColumns, RefuseAnOffsetPastThirtyTwoBits) {
  EXPECT_EQ(checked_offset(INT32_MAX), INT32_MAX);
  EXPECT_THAT([] { checked_offset(int64_t{1} << 31); }, throws<Error>("--max-records-per-batch"));
}

}  // namespace
}  // namespace stoker::test
