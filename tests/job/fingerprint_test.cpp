#include "stoker/job/output/fingerprint.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include <arrow/type.h>
#include <gmock/gmock.h>

#include "job/counting_job.h"
#include "stoker/job/output/table_description.h"
#include "stoker/options/option.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

Fingerprint fingerprint_of(const CountingJob& job) {
  return take_fingerprint(job.definition(), describe_table(job.definition(), *job.storage));
}

TEST(Fingerprint, HoldsEveryOptionThatChangesThePartsAndNoOther) {
  // These count by what they lead to, which other tests change.
  const std::set<std::string_view> settled{
      "model",  "revision",       "task",        "input",          "max_length",
      "column", "precision",      "columns",     "tokenizer",      "labels_file",
      "long",   "window_overlap", "pair_column", "image_processor"};
  const std::map<std::string_view, std::string> recorded{
      {"prompt", ""},          {"prompt_name", "query"},
      {"top_k", "2"},          {"logits", "true"},
      {"trivial", "true"},     {"input_format", "csv"},
      {"delimiter", ";"},      {"encoding", "latin1"},
      {"skip_rows", "1"},      {"keep", "id"},
      {"prefix", "p_"},        {"partitions", "3"},
      {"part_rows", "11"},     {"engine", "torch"},
      {"shapes", "a=2"},       {"batch_format", "arrow"},
      {"prepare", "m:f"},      {"returns", "a"},
      {"version", "2"},        {"max_partition_bytes", "1000"},
      {"labels", "a"},         {"template", "{}"},
      {"multi_label", "true"}, {"entailment_index", "0"},
      {"background", "white"}, {"max_pixels", "9"},
      {"quoting", "none"},     {"no_header", "true"},
      {"rows_at", "data"},     {"sheet", "posts"},
      {"limit", "5"},          {"partition_by", "id"}};
  const std::map<std::string_view, std::string> ignored{{"output", "other"},
                                                        {"overwrite", "true"},
                                                        {"incremental", "true"},
                                                        {"missing_files", "keep"},
                                                        {"output_format", "delta"},
                                                        {"spreadsheet_safe", "true"},
                                                        {"stats", "s.json"},
                                                        {"report", "r.html"},
                                                        {"trace", "t.json"},
                                                        {"quiet", "true"},
                                                        {"trust_remote_code", "true"},
                                                        {"shard", "1/2"},
                                                        {"max_errors", "3"},
                                                        {"device", "cuda"},
                                                        {"min_agreement", "0.5"},
                                                        {"reuse", "false"},
                                                        {"lanes", "3"},
                                                        {"threads", "3"},
                                                        {"workers", "3"},
                                                        {"prefetch", "3"},
                                                        {"batch_tokens", "999"},
                                                        {"batch_size", "3"},
                                                        {"max_records_per_batch", "3"},
                                                        {"memory_limit", "1GiB"},
                                                        {"gpu_memory_fraction", "0.5"},
                                                        {"instruction_set", "avx2"}};

  const TemporaryFolder folder;
  const Fingerprint plain = fingerprint_of(CountingJob(folder, {5}));
  for (const Option& option : all_options()) {
    if (settled.contains(option.name)) continue;
    const bool is_recorded = recorded.contains(option.name);
    ASSERT_TRUE(is_recorded || ignored.contains(option.name))
        << "if " << option.flag()
        << " changes no result, say so in option_table.cpp; either way, list it here";
    CountingJob job(folder, {5});
    option.set(job.options, {(is_recorded ? recorded : ignored).at(option.name)});
    if (is_recorded) {
      EXPECT_THAT(describe_changes(plain, fingerprint_of(job)),
                  testing::StartsWith(option.flag() + " was"));
    } else {
      EXPECT_EQ(fingerprint_of(job), plain) << option.flag();
    }
  }
}

TEST(Fingerprint, ARefusalNamesWhatChangedAndChangesNothing) {
  using Change = std::function<void(CountingJob&, const TemporaryFolder&)>;
  const std::vector<std::pair<std::string, Change>> changes{
      {"(the model has changed)",
       [](auto&, auto& folder) { folder.write("model/weights", "wEights"); }},
      {"(the input was", [](auto&, auto& folder) { folder.write("in/rows.txt", "rOws"); }},
      {"(the input was",
       [](auto& job, auto&) { job.input.input_files[0].relative_path = "b.txt"; }},
      {R"(--task was "embed" and is now "classify")",
       [](auto& job, auto&) { job.model.task = TaskKind::kClassify; }},
      {"--max-length was", [](auto& job, auto&) { job.model.max_tokens = 9; }},
      {"--column was", [](auto& job, auto&) { job.input.text_column = "title"; }},
      {R"(--precision was "fp32" and is now "16-bit")",
       [](auto& job, auto&) { job.precision = Precision::kBf16; }},
      {R"(--top-k was not given and is now "3")", [](auto& job, auto&) { job.options.top_k = 3; }},
      {"--prompt was not given and is now \"hash ",
       [](auto& job, auto&) { job.options.prompt = std::string(999, 'a'); }}};
  for (const auto& [words, change] : changes) {
    const TemporaryFolder folder;
    CountingJob job(folder, {15});
    job.run();
    const std::vector<std::string> names = job.names();
    change(job, folder);
    EXPECT_THAT([&] { job.run(); }, throws<OutputError>(words, "--overwrite"));
    EXPECT_EQ(job.names(), names);
  }
}

TEST(Fingerprint, SurvivesAMoveAndAnotherSixteenBitForm) {
  const TemporaryFolder here;
  const TemporaryFolder there;
  CountingJob before(here, {5});
  CountingJob after(there, {5});
  before.precision = Precision::kBf16;
  after.precision = Precision::kInt16;
  EXPECT_EQ(fingerprint_of(before), fingerprint_of(after));
}

TEST(Fingerprint, DoesNotDependOnTheOrderInWhichTheModelIsRead) {
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  job.model.files.push_back(folder.write("model/config.json", "a"));
  job.model.files.push_back(folder.write("model/1_Pooling/config.json", "b"));
  const Fingerprint before = fingerprint_of(job);
  std::ranges::reverse(job.model.files);
  EXPECT_EQ(fingerprint_of(job), before);
}

// The record holds a hash of these. If Arrow comes to spell one differently, fingerprint.cpp must
// keep this spelling, or no stored job with such a column would resume.
TEST(Fingerprint, CanRelyOnArrowsNamesForTypes) {
  const auto pair = arrow::struct_({arrow::field("a", arrow::int8(), false)});
  const arrow::DataTypeVector types{arrow::null(),
                                    arrow::boolean(),
                                    arrow::uint64(),
                                    arrow::float16(),
                                    arrow::float64(),
                                    arrow::large_utf8(),
                                    arrow::utf8_view(),
                                    arrow::binary(),
                                    arrow::fixed_size_binary(4),
                                    arrow::decimal128(9, 2),
                                    arrow::date32(),
                                    arrow::time64(arrow::TimeUnit::NANO),
                                    arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"),
                                    arrow::duration(arrow::TimeUnit::SECOND),
                                    arrow::large_list(pair),
                                    arrow::fixed_size_list(arrow::float32(), 3),
                                    arrow::map(arrow::utf8(), arrow::int32())};
  std::string names;
  for (const auto& type : types) names += type->ToString() + ";";
  EXPECT_EQ(names,
            "null;bool;uint64;halffloat;double;large_string;string_view;binary;"
            "fixed_size_binary[4];decimal128(9, 2);date32[day];time64[ns];timestamp[us, tz=UTC];"
            "duration[s];large_list<item: struct<a: int8 not null>>;"
            "fixed_size_list<item: float>[3];map<string, int32>;");
}

TEST(Fingerprint, OpensOnlySomeOfVeryManyFilesAndKnowsAllTheirNames) {
  constexpr int64_t kSize = 1000;
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  const std::string path = folder.write("in/image", std::string(kSize, 'x'));
  job.input.input_files.assign(40'960, {path, "image", kSize});
  std::atomic<int> opened = 0;
  job.storage->watch = [&](std::string_view operation, const std::string& file) {
    if (operation == "open" && file == path) ++opened;
    return true;
  };
  const Fingerprint before = fingerprint_of(job);
  EXPECT_EQ(opened, 4096);
  job.input.input_files[1].relative_path = "another";
  EXPECT_NE(fingerprint_of(job), before);
}

TEST(Fingerprint, NoticesAnotherDivisionOfTheSameInput) {
  const TemporaryFolder folder;
  EXPECT_EQ(describe_changes(fingerprint_of(CountingJob(folder, {5, 5})),
                             fingerprint_of(CountingJob(folder, {4, 6}))),
            "the partitions have changed");
}

TEST(Fingerprint, SamplesBothEndsOfALargeInput) {
  constexpr int64_t kSize = int64_t{1} << 40;
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  InputFile& file = job.input.input_files[0];
  std::filesystem::resize_file(file.path, file.size = kSize);  // Sparse, and too large to read.
  std::set<Fingerprint> seen{fingerprint_of(job)};
  for (const int64_t position : {int64_t{0}, kSize - 1}) {
    std::fstream(file.path).seekp(position).put('x');
    EXPECT_TRUE(seen.insert(fingerprint_of(job)).second) << position;
  }
}

}  // namespace
}  // namespace stoker::test
