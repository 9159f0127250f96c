#include "stoker/job/output/part_record.h"

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "stoker/table/storage/storage.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

TEST(PartName, SortsInRowOrderWithAnyNumberOfPartitions) {
  const std::string id = "0123456789abcdef";
  EXPECT_EQ(format_part_name({{3, 50'000}, id}, 4), "part-00003-000000050000-" + id + ".parquet");
  EXPECT_LT(format_part_name({{99'999, 0}, id}, 100'001),
            format_part_name({{100'000, 0}, id}, 100'001));
  const auto name = parse_part_name(format_part_name({{100'000, 70}, id}, 100'001));
  ASSERT_TRUE(name);
  EXPECT_EQ(name->start, (PartStart{100'000, 70}));
  EXPECT_EQ(name->job_id, id);
}

TEST(PartName, IsNotThatOfAnotherProgramsFile) {
  for (const char* name :
       {"part-0.parquet", "part-00000-1b2c3d4e-0000-4000-8000-0123456789ab-c000.snappy.parquet",
        "part-00000-000000000000-0123456789abcdef.parquet.crc",
        "part-00000-000000000000-0123456789abcde.parquet", "part-00000-000000000000-",
        "part-99999999999999999999-000000000000-0123456789abcdef.parquet", "part-", ""}) {
    EXPECT_FALSE(parse_part_name(name)) << name;
  }
}

std::string record_with(const std::string& members) {
  return R"({"version":1,"partition":2,"first_row":10,"rows":3,"ends_partition":true,)"
         R"("input_bytes":40,"job":{"model":"ab"})" +
         members + "}";
}

TEST(PartRecord, IgnoresMembersThatLaterWritersAdd) {
  EXPECT_EQ(parse_part_record(record_with(R"(,"note":[1])")),
            (PartRecord{{2, 10}, 3, true, 40, {{"model", "ab"}}}));
}

TEST(PartRecord, TakesAProvenanceWithFewerOrOtherMembers) {
  const Provenance made_by =
      parse_part_record(record_with(R"(,"made_by":[{"task":"ner","device":7}])")).made_by;
  ModelProvenance expected;
  expected.task = "ner";
  EXPECT_EQ(made_by, Provenance{expected});
}

TEST(PartRecord, LeavesOutAProvenanceThatWouldMakeItUnreadable) {
  PartRecord record = parse_part_record(record_with(""));
  record.made_by.resize(1000);
  EXPECT_EQ(parse_part_record(format_part_record(record)), parse_part_record(record_with("")));
}

TEST(PartRecord, RefusesWhatItCannotTrust) {
  EXPECT_THAT([] { parse_part_record(record_with(R"(,"version":3)")); },
              throws<OutputError>("version 3"));
  for (const char* member :
       {R"(,"rows":-1)", R"(,"rows":1.5)", R"(,"rows":18446744073709551615)",
        R"(,"ends_partition":1)", R"(,"job":{"model":1})", R"(,"job":7)", ","}) {
    EXPECT_THROW(parse_part_record(record_with(member)), OutputError) << member;
  }
  for (const std::string& text : {std::string("{}"), std::string("[]"), std::string(),
                                  std::string(30'000, '[') + std::string(30'000, ']')}) {
    EXPECT_THROW(parse_part_record(text), OutputError);
  }
}

TEST(PartRecord, IsNotFoundInADamagedFile) {
  const TemporaryFolder folder;
  for (const std::string_view bytes :
       {std::string_view(), std::string_view("PAR1"), std::string_view("PAR1\xff\xff\xff\xffPAR1"),
        std::string_view("PAR1\xff\xff\x02\0\0\0PAR1", 14)}) {
    EXPECT_THROW(read_part_record(*make_storage(), folder.write("part", bytes)), OutputError);
  }
}

}  // namespace
}  // namespace stoker::test
