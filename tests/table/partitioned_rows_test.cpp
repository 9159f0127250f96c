// Rows sorted into folders, against the same rows picked out one by one.

#include "stoker/table/partitioned/partitioned_rows.h"

#include <cstdlib>
#include <map>
#include <random>

#include <arrow/array/array_dict.h>
#include <arrow/array/array_run_end.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension/uuid.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>
#include <gtest/gtest.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/take_rows.h"
#include "stoker/table/spill_file.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

std::shared_ptr<arrow::Array> array_from_json(const std::shared_ptr<arrow::DataType>& type,
                                              const std::string& json) {
  return unwrap(arrow::json::ArrayFromJSONString(type, json), json);
}

/// Four rows of each.
arrow::ArrayVector arrays_of_every_layout() {
  const std::string texts = R"(["a", null, "longer than a view can hold", ""])";
  const std::string lists = R"([["a"], null, [], ["longer than a view can hold", null]])";
  return {
      array_from_json(arrow::null(), "[null, null, null, null]"),
      array_from_json(arrow::boolean(), "[true, null, false, true]"),
      array_from_json(arrow::decimal128(5, 2), R"(["1.50", "2.00", null, "-3.25"])"),
      array_from_json(arrow::large_utf8(), texts),
      array_from_json(arrow::utf8_view(), texts),
      array_from_json(arrow::dictionary(arrow::int8(), arrow::utf8()), texts),
      array_from_json(arrow::list(arrow::utf8_view()), lists),
      array_from_json(arrow::list_view(arrow::utf8()), lists),
      array_from_json(arrow::list(arrow::dictionary(arrow::int8(), arrow::utf8())), lists),
      array_from_json(arrow::fixed_size_list(arrow::float32(), 2),
                      "[[1, 2], [3, 4], null, [5, 6]]"),
      array_from_json(arrow::map(arrow::utf8(), arrow::int8()),
                      R"([[["a", 1]], [], null, [["b", 2], ["c", 3]]])"),
      array_from_json(arrow::struct_({arrow::field("a", arrow::utf8())}),
                      R"([["x"], null, [null], ["y"]])"),
      array_from_json(
          arrow::dense_union({arrow::field("a", arrow::int8()), arrow::field("b", arrow::utf8())}),
          R"([[0, 1], [1, "b"], [0, 2], [1, "c"]])"),
      unwrap(arrow::RunEndEncodedArray::Make(4, array_from_json(arrow::int32(), "[2, 4]"),
                                             array_from_json(arrow::utf8(), R"(["a", "b"])")),
             "runs"),
      arrow::ExtensionType::WrapArray(
          arrow::extension::uuid(),
          array_from_json(arrow::fixed_size_binary(16),
                          R"(["0123456789abcdef", null, "fedcba9876543210", null])")),
  };
}

std::shared_ptr<arrow::RecordBatch> batch_of_columns(const arrow::ArrayVector& columns) {
  arrow::FieldVector fields;
  for (const auto& column : columns) {
    fields.push_back(arrow::field(fmt::format("c{}", fields.size()), column->type()));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), columns.front()->length(), columns);
}

std::string text_of_row(const arrow::Array& array, int64_t row) {
  return unwrap(array.GetScalar(row), "row")->ToString();
}

/// The folder of each row of `key`, as a column named "k".
std::vector<std::string> folders_for(const std::shared_ptr<arrow::Array>& key) {
  const auto schema = arrow::schema({{"k", key->type()}, {"other", key->type()}});
  return PartitionKeys(schema, {"k"}, FolderFormat::kParquet)
      .folders_of(*arrow::RecordBatch::Make(schema, key->length(), {key, key}));
}

TEST(TakeRows, TakesFromEveryLayout) {
  const std::vector<int64_t> rows = {2, 0, 2, 1};
  for (const auto& whole : arrays_of_every_layout()) {
    SCOPED_TRACE(whole->type()->ToString());
    const auto taken = take_rows(whole->Slice(1), rows);
    check(taken->ValidateFull(), "taken");
    ASSERT_EQ(taken->length(), 4);
    for (int row = 0; row < 4; ++row) {
      EXPECT_TRUE(taken->Slice(row, 1)->Equals(whole->Slice(1 + rows[row], 1)));
    }
    EXPECT_EQ(take_rows(whole, {})->length(), 0);
  }
}

TEST(SpillFile, GivesBackEveryLayoutInAnyOrder) {
  const auto rows = batch_of_columns(arrays_of_every_layout());
  const arrow::RecordBatchVector batches = {rows->Slice(0, 0), rows, rows->Slice(1, 2),
                                            rows->Slice(3)};
  arrow::RecordBatchVector got(batches.size());
  {
    SpillFile file(rows->schema());
    for (size_t number = 0; number < batches.size(); ++number) {
      EXPECT_EQ(file.put(*batches[number]), number);
      EXPECT_TRUE(file.get(0)->Equals(*batches[0]));
    }
    for (const size_t number : {3, 1, 0, 2, 1}) got[number] = file.get(number);
  }
  for (size_t number = 0; number < batches.size(); ++number) {
    check(got[number]->ValidateFull(), "got");
    EXPECT_TRUE(got[number]->Equals(*batches[number])) << number;
  }
}

TEST(SpillFile, LeavesNoNameAndNamesTmpdir) {
  const auto rows = batch_of_columns({array_from_json(arrow::int8(), "[1]")});
  const TemporaryFolder folder;
  const std::string usual = std::filesystem::temp_directory_path();
  setenv("TMPDIR", folder.path().c_str(), 1);
  SpillFile file(rows->schema());
  file.put(*rows);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  setenv("TMPDIR", (folder.path() / "absent").c_str(), 1);
  EXPECT_THAT([&] { SpillFile(rows->schema()).put(*rows); },
              throws<OutputError>("TMPDIR", "absent"));
  setenv("TMPDIR", usual.c_str(), 1);
}

TEST(PartitionKeys, MatchesNamesAndRefusesOtherColumns) {
  const auto noted =
      arrow::field("score", arrow::float32(), arrow::key_value_metadata({"a"}, {"b"}));
  const auto tags = arrow::field("tags", arrow::list(arrow::utf8()));
  const auto schema = arrow::schema(
      {arrow::field("Topic", arrow::utf8()), noted, tags, arrow::field("day", arrow::date32())});
  const auto keys = [&](const std::vector<std::string>& names) {
    return PartitionKeys(schema, names, FolderFormat::kParquet);
  };
  const PartitionKeys both = keys({"day", " topic", "DAY"});
  EXPECT_THAT(both.names(), testing::ElementsAre("day", "Topic"));
  EXPECT_TRUE(both.stored_schema()->Equals(arrow::Schema({noted, tags}), /*check_metadata=*/true));
  EXPECT_EQ(both.null_folder(), "day=__HIVE_DEFAULT_PARTITION__/Topic=__HIVE_DEFAULT_PARTITION__");
  EXPECT_EQ(keys({}).null_folder(), "");
  EXPECT_EQ(keys({}).stored_schema(), schema);

  for (const char* name : {"score", "tags", "absent"}) {
    EXPECT_THAT([&] { keys({name}); }, throws<UsageError>("--partition-by", name));
  }
  EXPECT_THAT(
      [&] { PartitionKeys(arrow::schema({schema->field(0)}), {"Topic"}, FolderFormat::kParquet); },
      throws<UsageError>("--partition-by must leave a column"));
}

TEST(PartitionKeys, WritesAndParsesEachType) {
  const std::vector<std::tuple<std::shared_ptr<arrow::DataType>, std::string, std::string>> cases =
      {
          {arrow::boolean(), "true", "k=true"},
          {arrow::int8(), "-128", "k=-128"},
          {arrow::uint64(), "18446744073709551615", "k=18446744073709551615"},
          {arrow::date32(), "20455", "k=2026-01-02"},
          {arrow::date64(), "86400000", "k=1970-01-02"},
          {arrow::large_utf8(), R"("a/b")", "k=a%2Fb"},
          {arrow::utf8_view(), R"("a/b")", "k=a%2Fb"},
          {arrow::dictionary(arrow::int8(), arrow::utf8()), R"("a/b")", "k=a%2Fb"},
          {arrow::dictionary(arrow::int16(), arrow::int32()), "7", "k=7"},
          {arrow::null(), "null", "k=__HIVE_DEFAULT_PARTITION__"},
  };
  for (const auto& [type, json, folder] : cases) {
    SCOPED_TRACE(type->ToString());
    const auto key = array_from_json(type, "[" + json + ", null]");
    const std::vector<std::string> folders = folders_for(key);
    ASSERT_THAT(folders, testing::ElementsAre(folder, "k=__HIVE_DEFAULT_PARTITION__"));
    EXPECT_TRUE(parse_partition_value(partition_values(folder).at(0), type)
                    ->Equals(*unwrap(key->GetScalar(0), "row")));
    EXPECT_FALSE(parse_partition_value(partition_values(folders[1]).at(0), type)->is_valid);
  }
  EXPECT_TRUE(parse_partition_value("7", arrow::float64())->Equals(arrow::DoubleScalar(7)));
  EXPECT_THAT(partition_values(""), testing::IsEmpty());
}

TEST(PartitionKeys, KeepsOddTextAValue) {
  const std::map<std::string, std::string> folders = {
      {"NULL", "k=%4EULL"},
      {"null", "k=%6Eull"},
      {"..", "k=.%2E"},
      {".", "k=%2E"},
      {"a/b", "k=a%2Fb"},
      {"a=b", "k=a%3Db"},
      {"%41", "k=%2541"},
      {"+", "k=%2B"},
      {" a ", "k=%20a%20"},
      {"a\nb", "k=a%0Ab"},
      {"a\\b", "k=a%5Cb"},
      {"é日本", "k=é日本"},
      {"*?[", "k=%2A%3F%5B"},
      {"v1.2_b-C", "k=v1.2_b-C"},
      {"a._COPYING_", "k=a%2E_COPYING_"},
      {std::string(253, 'x'), "k=" + std::string(253, 'x')},
  };
  for (const auto& [text, folder] : folders) {
    const auto key = unwrap(arrow::MakeArrayFromScalar(arrow::StringScalar(text), 1), "key");
    EXPECT_THAT(folders_for(key), testing::ElementsAre(folder));
    EXPECT_THAT(partition_values(fmt::format("{0}/{0}", folder)), testing::ElementsAre(text, text));
  }
}

TEST(PartitionKeys, PutsEmptyTextWithTheNulls) {
  EXPECT_THAT(folders_for(array_from_json(arrow::utf8(), R"([""])")),
              testing::ElementsAre("k=__HIVE_DEFAULT_PARTITION__"));
}

TEST(PartitionKeys, EscapesColumnNamesOnlyWhereALogHoldsThem) {
  using enum FolderFormat;
  const auto null_folder = [](const std::string& name, FolderFormat format) {
    const auto schema = arrow::schema({{name, arrow::utf8()}, {"other", arrow::utf8()}});
    return PartitionKeys(schema, {name}, format).null_folder();
  };
  EXPECT_THAT(null_folder("é (a+b)", kParquet), testing::StartsWith("é (a+b)="));
  const std::map<std::string, std::string> escaped = {
      {"_a", "%5Fa="},     {".a", "%2Ea="},   {"../a", "%2E.%2Fa="}, {"a=b", "a%3Db="},
      {"a%41", "a%2541="}, {"a:b", "a%3Ab="}, {"a\nb", "a%0Ab="},    {"a\\b", "a%5Cb="}};
  for (const auto& entry : escaped) {
    EXPECT_THAT(null_folder(entry.first, kDelta), testing::StartsWith(entry.second));
    EXPECT_THAT([&] { null_folder(entry.first, kParquet); }, throws<UsageError>("--partition-by"));
  }
  EXPECT_THAT([&] { null_folder("", kDelta); }, throws<UsageError>("empty"));
  EXPECT_THAT([&] { null_folder(std::string(229, 'a'), kDelta); }, throws<UsageError>("too long"));
}

TEST(PartitionKeys, RefusesValuesThatNoNameCanHold) {
  for (const std::string& text : {std::string("__HIVE_DEFAULT_PARTITION__"), std::string("\xff"),
                                  std::string(254, 'x'), std::string(85, '/')}) {
    const auto key = unwrap(arrow::MakeArrayFromScalar(arrow::StringScalar(text), 1), "key");
    EXPECT_THAT([&] { folders_for(key); }, throws<OutputError>("--partition-by", "column \"k\""));
  }
  for (const char* days : {"[-719163]", "[2932897]", "[2000000000]"}) {
    EXPECT_THAT([&] { folders_for(array_from_json(arrow::date32(), days)); },
                throws<OutputError>("1 to 9999"));
  }
}

struct PartitionCase {
  int rows;
  int values;
  int largest_batch;
};

class PartitionedRowsTest : public testing::TestWithParam<PartitionCase> {};

TEST_P(PartitionedRowsTest, GivesEachFolderItsRowsInOrder) {
  const auto [count, values, largest_batch] = GetParam();
  std::mt19937 random(1);
  arrow::Int32Builder key;
  arrow::StringViewBuilder text;
  std::map<std::string, std::vector<int64_t>> expected;
  const auto text_for = [](int64_t row) { return fmt::format("{:>2000}", row); };
  for (int row = 0; row < count; ++row) {
    // Half of the rows share a value, so that a large group lies between small ones.
    const int value = random() % 2 == 0 ? values / 2 : static_cast<int>(random() % values);
    check(key.Append(value), "key");
    check(text.Append(text_for(row)), "text");
    expected[fmt::format("c1={}", value)].push_back(row);
  }
  const auto table = batch_of_columns({unwrap(text.Finish(), "text"), unwrap(key.Finish(), "key")});

  const PartitionKeys keys(table->schema(), {"c1"}, FolderFormat::kParquet);
  PartitionedRows rows(keys);
  const int64_t allocated = arrow::default_memory_pool()->bytes_allocated();
  const auto expect_bounded_memory = [&] {
    EXPECT_LT(arrow::default_memory_pool()->bytes_allocated() - allocated, 9 << 20);
  };
  for (int64_t first = 0; first < count;) {
    const auto batch = table->Slice(first, static_cast<int64_t>(random() % (largest_batch + 1)));
    rows.add(batch);
    first += batch->num_rows();
    expect_bounded_memory();
  }

  const auto expect_group = [&](size_t group, const std::string& folder) {
    EXPECT_EQ(rows.groups().at(group).folder, folder);
    const std::vector<int64_t>& numbers = expected.at(folder);
    EXPECT_EQ(rows.groups().at(group).rows, numbers);
    size_t seen = 0;
    rows.read(group, [&](const std::shared_ptr<arrow::RecordBatch>& batch) {
      ASSERT_TRUE(batch->schema()->Equals(keys.stored_schema()));
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        ASSERT_EQ(text_of_row(*batch->column(0), row), text_for(numbers.at(seen++)));
      }
      expect_bounded_memory();
    });
    EXPECT_EQ(seen, numbers.size());
  };
  ASSERT_EQ(rows.groups().size(), expected.size());
  size_t group = 0;
  for (const auto& entry : expected) expect_group(group++, entry.first);
  if (count > 0) expect_group(0, expected.begin()->first);
}

INSTANTIATE_TEST_SUITE_P(Sizes, PartitionedRowsTest,
                         testing::Values(PartitionCase{0, 1, 1}, PartitionCase{300, 20, 1},
                                         PartitionCase{10'000, 1, 500}, PartitionCase{10'000, 3, 9},
                                         PartitionCase{15'000, 5'000, 500}));

TEST(PartitionedRows, SortsEveryLayoutBySeveralKeys) {
  arrow::ArrayVector columns = arrays_of_every_layout();
  columns.insert(columns.begin(), {array_from_json(arrow::utf8(), R"(["a-", "a", "a-", "a"])"),
                                   array_from_json(arrow::int8(), "[1, null, 1, 2]")});
  const auto table = batch_of_columns(columns);
  const PartitionKeys keys(table->schema(), {"c0", "c1"}, FolderFormat::kParquet);
  PartitionedRows rows(keys);
  for (int row = 0; row < 4; ++row) rows.add(table->Slice(row, 1));

  const std::vector<PartitionedRows::Group> expected = {
      {"c0=a-/c1=1", {0, 2}}, {"c0=a/c1=2", {3}}, {"c0=a/c1=__HIVE_DEFAULT_PARTITION__", {1}}};
  ASSERT_EQ(rows.groups().size(), expected.size());
  for (size_t group = 0; group < expected.size(); ++group) {
    EXPECT_EQ(rows.groups()[group].folder, expected[group].folder);
    size_t seen = 0;
    rows.read(group, [&](const std::shared_ptr<arrow::RecordBatch>& batch) {
      check(batch->ValidateFull(), "group");
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        const auto original = table->Slice(expected[group].rows.at(seen++), 1);
        EXPECT_TRUE(batch->Slice(row, 1)->Equals(*keys.without_keys(*original)));
      }
    });
    EXPECT_EQ(seen, expected[group].rows.size());
  }
}

TEST(PartitionedRows, RefusesTooManyFolders) {
  arrow::Int32Builder builder;
  for (int value = 0; value <= 10'000; ++value) check(builder.Append(value), "id");
  const auto ids = unwrap(builder.Finish(), "ids");
  const auto table = batch_of_columns({ids, ids});
  const PartitionKeys keys(table->schema(), {"c0"}, FolderFormat::kParquet);
  PartitionedRows rows(keys);
  rows.add(table->Slice(0, 10'000));
  EXPECT_THAT([&] { rows.add(table->Slice(10'000)); },
              throws<OutputError>("--partition-by \"c0\"", "10000"));
}

}  // namespace
}  // namespace stoker::test
