#include <cmath>

#include <gmock/gmock.h>

#include "stoker/model/chat_template.h"
#include "task/task_fixture.h"

namespace stoker::test {
namespace {

/// A language model's task with the tiny tokenizer, in the chat "<message>".
std::shared_ptr<const Task> scoring_task(const std::string& pattern,
                                         std::vector<std::string> labels, int limit = 40) {
  auto model = std::make_shared<Model>(*load(TinyModel::embedder()));
  model->task = TaskKind::kZeroShot;
  model->max_tokens = limit;
  model->chat = {.slots = {{"<"}}, .closing = ">", .answer_gap = "", .source = "chat"};
  TaskOptions options;
  options.labels = std::move(labels);
  options.prompt_template = pattern;
  options.logits = true;
  return make_task(model, options);
}

/// A character for each token, and # for a special one.
std::string spelled_ids(std::span<const int32_t> ids) {
  std::string text;
  for (const int32_t id : ids) text += id < 5 ? '#' : static_cast<char>('!' + (id - 5) / 2);
  return text;
}

std::vector<std::string> spelled_sequences(const PreparedRows& rows) {
  std::vector<std::string> texts(rows.sequence_count());
  for (int s = 0; s < rows.sequence_count(); ++s) {
    texts[s] = spelled_ids(rows.tokens().elided_ids(s)) + spelled_ids(rows.tokens().sequence(s));
  }
  return texts;
}

TEST(LabelScoring, ARowsLabelsFollowItsPromptInTokenOrder) {
  const PreparedRows rows =
      prepare(*scoring_task("p:{text}[SEP]", {"ba", "a", "[SEP]"}), R"(["[SEP]{}", null])");
  EXPECT_THAT(spelled_sequences(rows),
              testing::ElementsAre("<p:[sep]{}#>[sep]", "<p:[sep]{}#>a", "<p:[sep]{}#>ba"));
  EXPECT_THAT(rows.tokens().scored, testing::ElementsAre(5, 1, 2));
  EXPECT_THAT(rows.tokens().elided, testing::ElementsAre(0, 12, 12));
  EXPECT_THAT(rows.first_sequence, testing::ElementsAre(0, 3, 3));
  EXPECT_EQ(spelled_ids(*rows.tokens().prefix), "<p:");
}

TEST(LabelScoring, EveryQuestionHasTheSameCutOfTheText) {
  for (const bool asks_first : {false, true}) {
    const auto task = scoring_task(asks_first ? "::{}?{text}" : "{text}::{}?", {"bbb", "a"}, 14);
    const PreparedRows rows = prepare(*task, R"(["123", "1234"])");
    const std::vector<std::string> texts = spelled_sequences(rows);
    const std::string a = asks_first ? "<::a?123>" : "<123::a?>";
    const std::string b = asks_first ? "<::bbb?123>" : "<123::bbb?>";
    EXPECT_THAT(texts, testing::ElementsAre(a + "no", a + "yes", b + "no", b + "yes", a + "no",
                                            a + "yes", b + "no", b + "yes"));
    EXPECT_THAT(rows.truncated_rows, testing::ElementsAre(1));
  }
}

TEST(LabelScoring, TheLongestValueIsCutFirst) {
  const auto task = scoring_task("{a}:{b}:{a}", {"x", "y"}, 14);
  const std::string huge = '"' + std::string(2000, '7') + '"';
  std::string words = "\"";
  while (words.size() < 2000) words += "7 ";
  const PreparedRows rows = prepare_columns(
      *task,
      {column_of(arrow::utf8(), R"(["12", "123456", "123456", "1", null])"),
       column_of(arrow::utf8(), "[" + words + R"(", "a", "abcdef", )" + huge + R"(, "a"])")});
  const std::vector<std::string> texts = spelled_sequences(rows);
  ASSERT_EQ(texts.size(), 8);
  EXPECT_EQ(texts[0], "<12:77777:12>x");
  EXPECT_EQ(texts[2], "<1234:a:1234>x");
  EXPECT_EQ(texts[4], "<123:abc:123>x");
  EXPECT_EQ(texts[6], "<1:#:1>x");  // To WordPiece, so long a word is one unknown token.
  EXPECT_THAT(rows.truncated_rows, testing::ElementsAre(0, 1, 2));
}

TEST(LabelScoring, ALabelDoesNotCountItsExtensions) {
  const auto task = scoring_task("{text}", {"ab", "b", "a", "abc", "ac"});
  // In token order: a, ab, abc, ac, b. The second row's rounding leaves less than nothing to "a".
  std::vector<float> scores = {0.5, 0.3, 0.1, 0.15, 0.1, 0.5, 0.4, 0.1, 0.1001, 0.1};
  for (float& score : scores) score = std::log(score);
  const FinishedRows finished = finish(*task, R"(["1", "2"])", scores);
  EXPECT_THAT(finished.columns[0], holds_values(R"(["ab", "ab"])"));
  EXPECT_THAT(finished.columns[1], holds_values("[0.333333, 0.4999162]"));
}

TEST(LabelScoring, ATemplateThatLeavesNoRoomIsRefused) {
  EXPECT_THAT([] { scoring_task("abc{text}", {"x", "yy"}, 7); }, throws<UsageError>("no room"));
  EXPECT_NO_THROW(scoring_task("abc{text}", {"x", "yy"}, 8));
}

TEST(LabelScoring, AChatTemplateNeedsPython) {
  const TemporaryFolder folder;
  folder.write("chat_template.jinja", "{{ messages }}");
  ModelFiles files;
  EXPECT_THAT([&] { ChatTemplate::read(files, folder.path(), {}, {}); },
              throws<ModelError>("chat_template.jinja", "needs Python"));
}

}  // namespace
}  // namespace stoker::test
