#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_run_end.h>

#include "stoker/task/text_column.h"
#include "task/task_fixture.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int kOpen = 2;
constexpr int kClose = 3;

/// The id of a letter at the start of a word, in the tiny model. The next id continues a word.
constexpr int id_of(char letter) { return 5 + 2 * (letter - '!'); }

TEST(TextPreparer, GivesBlankTextItsSpecialTokensAndNullNothing) {
  const auto task = task_of(TinyModel::embedder());
  const PreparedRows rows = prepare(*task, R"(["Hi", "", "   ", null, "\u200b"])");
  EXPECT_THAT(rows.first_sequence, ElementsAre(0, 1, 2, 3, 3, 4));
  EXPECT_THAT(rows.tokens().offsets, ElementsAre(0, 4, 6, 8, 10));
  EXPECT_THAT(rows.tokens().ids, ElementsAre(kOpen, id_of('h'), id_of('i') + 1, kClose, kOpen,
                                             kClose, kOpen, kClose, kOpen, kClose));
  EXPECT_THAT(rows.errors, IsEmpty());
}

TEST(TextPreparer, CutsAtTheLimitAndCountsTheRows) {
  ModelOptions options;
  options.max_length = 4;
  const PreparedRows rows =
      prepare(*task_of(TinyModel::embedder(), options), R"(["a b c", "a b"])");
  EXPECT_THAT(rows.tokens().ids, ElementsAre(kOpen, id_of('a'), id_of('b'), kClose, kOpen,
                                             id_of('a'), id_of('b'), kClose));
  EXPECT_EQ(rows.truncated_rows.size(), 1U);
}

TEST(TextPreparer, ReadsASliceOfEveryLayout) {
  const std::string json =
      R"(["skipped", "a", "a", null, null, "longer than a view holds inline", ""])";
  arrow::ArrayVector layouts;
  for (const auto& type : {arrow::utf8(), arrow::large_utf8(), arrow::utf8_view(), arrow::binary(),
                           arrow::large_binary(), arrow::binary_view()}) {
    layouts.push_back(column_of(type, json));
    const auto values =
        column_of(type,
                  R"(["unused", "skipped", "a", null, "longer than a view holds inline", ""])")
            ->Slice(1);
    layouts.push_back(arrow::DictionaryArray::FromArrays(
                          column_of(arrow::uint8(), "[0, 1, 1, null, 2, 3, 4]"), values)
                          .ValueOrDie());
    layouts.push_back(
        arrow::RunEndEncodedArray::Make(7, column_of(arrow::int16(), "[1, 3, 5, 6, 7]"), values)
            .ValueOrDie());
  }

  const auto task = task_of(TinyModel::embedder());
  const PreparedRows expected = prepare(*task, R"(["a", "longer than a view holds inline", ""])");
  SharedEncoders encoders;
  const auto preparer = task->make_preparer(encoders);
  for (const auto& column : layouts) {
    SCOPED_TRACE(column->type()->ToString());
    EXPECT_TRUE(holds_text(*column->type()));
    const PreparedRows rows = preparer->prepare({column->Slice(2)});
    EXPECT_THAT(rows.first_sequence, ElementsAre(0, 1, 1, 1, 2, 3));
    EXPECT_EQ(rows.tokens().ids, expected.tokens().ids);
  }
}

TEST(TextPreparer, ReadsAColumnOfTheNullType) {
  EXPECT_TRUE(holds_text(*arrow::null()));
  const auto task = task_of(TinyModel::embedder());
  EXPECT_THAT(prepare_columns(*task, {column_of(arrow::null(), "[null, null]")}).first_sequence,
              ElementsAre(0, 0, 0));
}

TEST(TextPreparer, RefusesOtherTypes) {
  for (const auto& type : {arrow::int64(), arrow::list(arrow::utf8()), arrow::fixed_size_binary(4),
                           arrow::dictionary(arrow::int8(), arrow::float32())}) {
    EXPECT_FALSE(holds_text(*type)) << type->ToString();
  }
  const auto task = task_of(TinyModel::embedder());
  EXPECT_THAT([&] { prepare_columns(*task, {column_of(arrow::int64(), "[1]")}); },
              throws<InputError>("int64"));
}

TEST(TextPreparer, FailsOnlyTheRowsThatAreNotUtf8) {
  // Good; a stray byte; a cut-off character; a surrogate; an overlong form; good.
  const std::string bytes = "\xC3\xA9\xFF\xE2\x82\xED\xA0\xBD\xC0\x80z";
  const std::vector<int32_t> offsets = {0, 2, 3, 5, 8, 10, 11};
  const auto column = std::make_shared<arrow::StringArray>(6, arrow::Buffer::FromVector(offsets),
                                                           arrow::Buffer::FromString(bytes));
  const auto task = task_of(TinyModel::embedder());
  const PreparedRows rows = prepare_columns(*task, {column});
  EXPECT_THAT(rows.first_sequence, ElementsAre(0, 1, 1, 1, 1, 1, 2));
  EXPECT_THAT(rows.errors, ElementsAre(is_row_error(1, "UTF-8"), is_row_error(2, "UTF-8"),
                                       is_row_error(3, "UTF-8"), is_row_error(4, "UTF-8")));
}

}  // namespace
}  // namespace stoker::test
