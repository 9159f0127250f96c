// The types and values that a Delta table's files are given.

#include "stoker/table/delta/delta_schema.h"

#include <string>
#include <vector>

#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/compute/cast.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

using arrow::TimeUnit;

std::shared_ptr<arrow::Array> literal_array(const std::shared_ptr<arrow::DataType>& type,
                                            const std::string& json) {
  return unwrap(arrow::json::ArrayFromJSONString(type, json), json);
}

std::shared_ptr<arrow::RecordBatch> in_delta(const std::shared_ptr<arrow::Array>& values,
                                             std::string_view key = "",
                                             const std::string& annotation = "") {
  auto field = arrow::field("x", values->type());
  annotate(field, key, annotation);
  const auto rows = arrow::RecordBatch::Make(arrow::schema({field}), values->length(), {values});
  const auto schema = delta_schema(*rows->schema());
  EXPECT_TRUE(delta_schema(*schema)->Equals(*schema, /*check_metadata=*/true));
  const auto stored = delta_rows(*rows, schema);
  check(stored->ValidateFull(), "the result");
  return stored;
}

TEST(DeltaSchema, ValuesSurviveAtAnyDepth) {
  struct Case {
    std::shared_ptr<arrow::DataType> from, to;
    std::string value, stored = value;
  };
  const auto pair = [](const auto& type) { return arrow::struct_({{"a", type}, {"a ", type}}); };
  const std::vector<Case> cases{
      {arrow::uint8(), arrow::int16(), "255"},
      {arrow::uint16(), arrow::int32(), "65535"},
      {arrow::uint32(), arrow::int64(), "4294967295"},
      {arrow::uint64(), arrow::decimal128(20, 0), "18446744073709551615",
       R"("18446744073709551615")"},
      {arrow::float16(), arrow::float32(), "1.5"},
      {arrow::null(), arrow::utf8(), "null"},
      {arrow::date64(), arrow::date32(), "172800000", "2"},
      {arrow::timestamp(TimeUnit::SECOND), arrow::timestamp(TimeUnit::MICRO), "-2", "-2000000"},
      {arrow::timestamp(TimeUnit::NANO, "Asia/Tokyo"), arrow::timestamp(TimeUnit::MICRO, "UTC"),
       "7000", "7"},
      {arrow::large_utf8(), arrow::utf8(), R"("é")"},
      {arrow::utf8_view(), arrow::utf8(), R"("longer than twelve bytes")"},
      {arrow::binary_view(), arrow::binary(), R"("ab")"},
      {arrow::large_binary(), arrow::binary(), R"("ab")"},
      {arrow::fixed_size_binary(2), arrow::binary(), R"("ab")"},
      {arrow::dictionary(arrow::int8(), arrow::utf8()), arrow::utf8(), R"("ab")"},
      {arrow::decimal32(5, 2), arrow::decimal128(5, 2), R"("123.45")"},
      {arrow::decimal256(38, 1), arrow::decimal128(38, 1), R"("-0.5")"},
      {arrow::decimal128(2, 4), arrow::decimal128(4, 4), R"("0.0012")"},
      {arrow::large_list(arrow::uint8()), arrow::list(arrow::int16()), "[200, null]"},
      {arrow::list_view(arrow::uint8()), arrow::list(arrow::int16()), "[200, null]"},
      {arrow::large_list_view(arrow::int8()), arrow::list(arrow::int8()), "[1, 2]"},
      {arrow::fixed_size_list(arrow::float16(), 2), arrow::list(arrow::float32()), "[1, 2]"},
      {pair(arrow::uint8()), pair(arrow::int16()), "[200, null]"},
      {arrow::map(arrow::uint8(), arrow::null()), arrow::map(arrow::int16(), arrow::utf8()),
       "[[200, null]]"}};
  const auto flat = [](const auto& type, const std::string& value) {
    return literal_array(type, fmt::format("[{0}, null, {0}]", value))->Slice(1);
  };
  const auto nested = [](const auto& type, const std::string& value) {
    return literal_array(arrow::list(arrow::struct_({{"s", type}})),
                         fmt::format("[[[{0}]], null, [[null], null, [{0}]], []]", value))
        ->Slice(1);
  };
  for (const auto& [from, to, value, stored] : cases) {
    SCOPED_TRACE(from->ToString());
    EXPECT_TRUE(in_delta(flat(from, value))->column(0)->Equals(flat(to, stored)));
    EXPECT_TRUE(in_delta(nested(from, value))->column(0)->Equals(nested(to, stored)));
  }
}

TEST(DeltaSchema, ANegativeScaleBecomesDigits) {
  const auto hundreds = literal_array(arrow::decimal128(3, 0), R"(["123"])");
  const auto stored = in_delta(unwrap(hundreds->View(arrow::decimal128(3, -2)), "view"));
  EXPECT_TRUE(stored->column(0)->Equals(literal_array(arrow::decimal128(5, 0), R"(["12300"])")));
}

TEST(DeltaSchema, VectorsAreNotCopied) {
  const auto vectors = literal_array(arrow::list(arrow::float32()), "[[1, 2], [3, 4]]");
  EXPECT_EQ(in_delta(vectors)->column(0)->data(), vectors->data());

  const auto fixed = literal_array(arrow::fixed_size_list(arrow::float32(), 2), "[[1, 2], [3, 4]]");
  const auto tensors = arrow::ExtensionType::WrapArray(
      arrow::extension::fixed_shape_tensor(arrow::float32(), {2}), fixed);
  const auto stored = in_delta(tensors)->column(0);
  EXPECT_TRUE(stored->Equals(vectors));
  EXPECT_EQ(stored->data()->child_data[0]->buffers[1], fixed->data()->child_data[0]->buffers[1]);
}

TEST(DeltaSchema, AValueThatWouldChangeIsRefused) {
  const auto nanoseconds = arrow::list(arrow::timestamp(TimeUnit::NANO));
  for (const auto& values :
       {literal_array(nanoseconds, "[[1001]]"), literal_array(arrow::date64(), "[1]"),
        literal_array(arrow::timestamp(TimeUnit::SECOND), "[9000000000000000]")}) {
    EXPECT_THAT([&] { in_delta(values); }, throws<OutputError>("column 'x'"));
  }
  EXPECT_EQ(in_delta(literal_array(nanoseconds, "[[1001], [2000]]")->Slice(1))->num_rows(), 1);
}

TEST(DeltaSchema, WhatDeltaLacksIsRefusedByName) {
  auto interval = arrow::field("x", arrow::int64());
  annotate(interval, annotation::kSparkType, R"("interval day to second")");
  for (const auto& field :
       {interval, arrow::field("x", arrow::time64(TimeUnit::MICRO)),
        arrow::field("x", arrow::list(arrow::duration(TimeUnit::SECOND))),
        arrow::field("x", arrow::decimal256(39, 0)),
        arrow::field("x", arrow::struct_(arrow::FieldVector{})),
        arrow::field("x", arrow::dense_union({arrow::field("a", arrow::int8())}))}) {
    EXPECT_THAT([&] { delta_schema(arrow::Schema({field})); },
                throws<OutputError>("column 'x'", "--keep"));
  }

  const arrow::FieldVector alike{arrow::field("É", arrow::int8()),
                                 arrow::field("é", arrow::int8())};
  EXPECT_THAT([&] { delta_schema(arrow::Schema(alike)); }, throws<OutputError>("'É' and 'é'"));
  EXPECT_THAT([&] { delta_schema(arrow::Schema({arrow::field("s", arrow::struct_(alike))})); },
              throws<OutputError>("'s.É' and 's.é'"));
}

TEST(DeltaSchema, AnnotationsBecomeTypesOrGo) {
  const auto bytes = literal_array(arrow::fixed_size_binary(16), R"(["0123456789abcdef"])");
  EXPECT_FALSE(
      in_delta(bytes, annotation::kParquetType, "UUID")->schema()->field(0)->HasMetadata());
  const auto names = literal_array(arrow::binary(), R"(["RED"])");
  EXPECT_TRUE(in_delta(names, annotation::kParquetType, "ENUM")
                  ->column(0)
                  ->Equals(literal_array(arrow::utf8(), R"(["RED"])")));
  const auto int96 = literal_array(arrow::timestamp(TimeUnit::MICRO), "[5]");
  EXPECT_TRUE(in_delta(int96, annotation::kSparkType, R"("timestamp")")
                  ->column(0)
                  ->Equals(literal_array(arrow::timestamp(TimeUnit::MICRO, "UTC"), "[5]")));
  const auto days =
      in_delta(literal_array(arrow::date32(), "[5]"), annotation::kSparkCalendar, "legacy");
  EXPECT_EQ(annotation_of(*days->schema()->field(0), annotation::kSparkCalendar), "legacy");
}

TEST(DeltaSchema, AVariantIsMarkedAndNotShredded) {
  const auto shredded =
      literal_array(arrow::struct_({{"metadata", arrow::binary()}, {"typed_value", arrow::int8()}}),
                    R"([["\u0001\u0000\u0000", 6], ["\u0001\u0000\u0000", 7]])");
  const auto stored = in_delta(shredded->Slice(1), annotation::kSparkType, R"("variant")");
  EXPECT_EQ(annotation_of(*stored->schema()->field(0), annotation::kParquetType), "VARIANT");

  // In the variant encoding, an int8 is its type's number 3 shifted by two bits, and its byte.
  const auto plain = arrow::struct_({arrow::field("metadata", arrow::binary(), false),
                                     arrow::field("value", arrow::binary(), false)});
  EXPECT_TRUE(stored->column(0)->Equals(
      literal_array(plain, R"([["\u0001\u0000\u0000", "\u000c\u0007"]])")));
}

}  // namespace
}  // namespace stoker::test
