#include "stoker/task/windows.h"

#include <cmath>

#include "stoker/task/text_preparer.h"
#include "task/task_fixture.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

ModelOptions with_windows(int max_length, int overlap) {
  ModelOptions options;
  options.long_texts = LongTexts::kWindow;
  options.max_length = max_length;
  options.window_overlap = overlap;
  return options;
}

TinyModel token_classifier() {
  TinyModel tiny = TinyModel::classifier();
  tiny.config["architectures"] = R"(["BertForTokenClassification"])";
  tiny.config["id2label"] = R"({"0": "O", "1": "B-PER", "2": "I-PER"})";
  return tiny;
}

/// Logits that leave no doubt of each token's label: O, B or I. A '?' is not finite.
std::vector<float> token_logits(std::string_view labels) {
  std::vector<float> logits;
  for (const char label : labels) {
    for (const char known : {'O', 'B', 'I'})
      logits.push_back(label == '?' ? NAN : label == known ? 99.F : 0.F);
  }
  return logits;
}

TEST(Windows, AreWeightedByTheirTokensOfText) {
  ModelOptions options = with_windows(5, 0);
  options.logits = true;
  const FinishedRows finished =
      finish(*task_of(TinyModel::classifier(), options), R"(["abcd", null, "abcd", "a"])",
             {4, 0, 0, 0, 8, 0, 0, 0, 0, NAN, 0, 0, 1, 2, 3});
  EXPECT_THAT(finished.columns.at(2), holds_values("[[3, 2, 0], null, null, [1, 2, 3]]"));
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(2, "finite")));
}

TEST(Windows, RefuseATextPastTheLimitAndKeepItsNeighbours) {
  const auto task = task_of(TinyModel::embedder(), with_windows(5, 1));
  const PreparedRows rows =
      prepare(*task, R"(["abcd", ")" + std::string(kMostTextTokens, '!') + R"(", "a"])");
  EXPECT_THAT(rows.errors, ElementsAre(is_row_error(1, "--long truncate")));
  EXPECT_THAT(rows.first_sequence, ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(rows.tokens().offsets, ElementsAre(0, 5, 9, 12));
  EXPECT_EQ(rows.truncated_rows.size(), 0U);
}

TEST(Windows, RefuseAnOverlapThatTheyCannotHave) {
  ModelOptions options = with_windows(10, 5);
  const auto making = [&] { task_of(TinyModel::embedder(), options); };
  EXPECT_THAT(making, throws<UsageError>("--window-overlap", "at most 4"));
  options.long_texts = LongTexts::kAuto;
  EXPECT_THAT(making, throws<UsageError>("--window-overlap", "--long window"));
}

TEST(Windows, GiveAnEntityThatIsLongerThanAnyOfThemOnceAndWhole) {
  // "é b c d", "c d e f", "e f g h": what a window says at its inner edges is wrong, and unused.
  const auto task = task_of(token_classifier(), with_windows(6, 2));
  EXPECT_THAT(finish(*task, R"(["é b c d e f g h"])",
                     token_logits("OOBIOO"
                                  "OBIIOO"
                                  "OBIIOO"))
                  .columns,
              ElementsAre(holds_values(R"([[["b c d e f g", "PER", 1, 2, 13]]])")));
}

TEST(Ner, TellsNoEntityFromNoTextAndFromNoResult) {
  const FinishedRows finished = finish(*task_of(token_classifier()), R"(["", null, "a", "ab c"])",
                                       token_logits("BB"
                                                    "O?O"
                                                    "OBOBO"));
  EXPECT_THAT(finished.columns,
              ElementsAre(holds_values(
                  R"([[], null, null, [["ab", "PER", 1, 0, 2], ["c", "PER", 1, 3, 4]]])")));
  EXPECT_THAT(finished.errors, ElementsAre(is_row_error(2, "finite")));
}

}  // namespace
}  // namespace stoker::test
