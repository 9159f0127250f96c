#include <map>

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "stoker/options/option.h"
#include "support/error_matchers.h"

namespace stoker {
namespace {

using namespace std::string_literals;
using Texts = std::vector<std::string>;

/// For every option: a value as a user gives it, and as it is given back.
const std::map<std::string_view, std::pair<Texts, OptionValue>> kExamples = {
    {"model", {{"a/b"}, "a/b"s}},
    {"revision", {{"v2"}, "v2"s}},
    {"task", {{"classify"}, "classify"s}},
    {"prompt", {{""}, ""s}},
    {"prompt_name", {{"query"}, "query"s}},
    {"top_k", {{"3"}, int64_t{3}}},
    {"logits", {{"true"}, true}},
    {"labels", {{"a", "b, c"}, Texts{"a", "b, c"}}},
    {"labels_file", {{"labels.txt"}, "labels.txt"s}},
    {"template", {{"On {}."}, "On {}."s}},
    {"multi_label", {{"true"}, true}},
    {"entailment_index", {{"0"}, int64_t{0}}},
    {"long", {{"window"}, "window"s}},
    {"window_overlap", {{"16"}, int64_t{16}}},
    {"pair_column", {{"passage"}, "passage"s}},
    {"max_length", {{"64"}, int64_t{64}}},
    {"background", {{"#80c0FF"}, "#80c0FF"s}},
    {"max_pixels", {{"1_000"}, int64_t{1000}}},
    {"image_processor", {{"e/f"}, "e/f"s}},
    {"engine", {{"torch"}, "torch"s}},
    {"trust_remote_code", {{"true"}, true}},
    {"tokenizer", {{"c/d"}, "c/d"s}},
    {"columns", {{"x", "y"}, Texts{"x", "y"}}},
    {"shapes", {{"x=2x3"}, Texts{"x=2x3"}}},
    {"batch_format", {{"arrow"}, "arrow"s}},
    {"prepare", {{"m:f"}, "m:f"s}},
    {"returns", {{"a", "b:float"}, Texts{"a", "b:float"}}},
    {"version", {{"2"}, "2"s}},
    {"input", {{"a.csv", "b,c.csv"}, Texts{"a.csv", "b,c.csv"}}},
    {"column", {{"tweet.text"}, "tweet.text"s}},
    {"input_format", {{"txt"}, "txt"s}},
    {"delimiter", {{"\\t"}, "tab"s}},
    {"quoting", {{"backslash"}, "backslash"s}},
    {"no_header", {{"true"}, true}},
    {"rows_at", {{"result.items"}, "result.items"s}},
    {"sheet", {{"Posts"}, "Posts"s}},
    {"limit", {{"20"}, int64_t{20}}},
    {"encoding", {{"latin1"}, "latin1"s}},
    {"skip_rows", {{"2"}, int64_t{2}}},
    {"max_errors", {{"0.50%"}, "0.5%"s}},
    {"output", {{"-"}, "-"s}},
    {"keep", {{}, Texts{}}},
    {"prefix", {{"é_"}, "é_"s}},
    {"overwrite", {{"true"}, true}},
    {"output_format", {{"delta"}, "delta"}},
    {"partition_by", {{"day", "label"}, Texts{"day", "label"}}},
    {"incremental", {{"true"}, true}},
    {"missing_files", {{"drop"}, "drop"}},
    {"spreadsheet_safe", {{"true"}, true}},
    {"stats", {{"s.json"}, "s.json"s}},
    {"report", {{"r.html"}, "r.html"s}},
    {"trace", {{"t.json"}, "t.json"s}},
    {"quiet", {{"true"}, true}},
    {"max_partition_bytes", {{"1.5GB"}, int64_t{1'500'000'000}}},
    {"partitions", {{"9"}, int64_t{9}}},
    {"part_rows", {{"5_000_000_000"}, int64_t{5'000'000'000}}},
    {"shard", {{"3/4"}, "3/4"s}},
    {"device", {{"cuda:2,0"}, "cuda:2,0"s}},
    {"precision", {{"int16"}, "int16"s}},
    {"instruction_set", {{"avx512-vnni"}, "avx512-vnni"s}},
    {"threads", {{"5"}, int64_t{5}}},
    {"lanes", {{"6"}, int64_t{6}}},
    {"workers", {{"7"}, int64_t{7}}},
    {"prefetch", {{"8"}, int64_t{8}}},
    {"batch_tokens", {{"900"}, int64_t{900}}},
    {"batch_size", {{"10"}, int64_t{10}}},
    {"max_records_per_batch", {{"11"}, int64_t{11}}},
    {"memory_limit", {{"2MiB"}, int64_t{2 << 20}}},
    {"gpu_memory_fraction", {{"0.25"}, 0.25}},
    {"min_agreement", {{"0.5"}, 0.5}},
    {"reuse", {{"false"}, false}},
    {"trivial", {{"true"}, true}},
};

TEST(Options, EachSetsItsOwnValueAndNoOther) {
  for (const Option& option : all_options()) {
    ASSERT_TRUE(kExamples.contains(option.name)) << option.name << " needs an example";
    const auto& [texts, value] = kExamples.at(option.name);
    JobOptions options;
    option.set(options, texts);
    EXPECT_TRUE(option.get(options) == value) << option.name;
    for (const auto& [name, example] : kExamples) {
      const Option& other = option_named(name);
      EXPECT_EQ(other.get(options) != other.get(JobOptions()), name == option.name) << name;
    }
  }
}

TEST(Options, FillTheStructuredMembers) {
  JobOptions options;
  for (const auto& [name, example] : kExamples) option_named(name).set(options, example.first);
  EXPECT_EQ(options.task, TaskKind::kClassify);
  EXPECT_EQ(options.precision, Precision::kInt16);
  EXPECT_EQ(options.instruction_set, InstructionSet::kAvx512Vnni);
  EXPECT_EQ(options.input_format, InputFormat::kText);
  EXPECT_EQ(options.delimiter, '\t');
  EXPECT_THAT(*options.shard, testing::FieldsAre(3, 4));
  EXPECT_THAT(*options.max_errors, testing::FieldsAre(0.5, true));
  EXPECT_THAT(options.device, testing::FieldsAre(DeviceChoice::Kind::kCuda, std::vector{2, 0}));
  EXPECT_EQ(thread_count(options), 5);
}

TEST(Options, RefuseBadValuesByFlag) {
  const std::map<std::string_view, Texts> refused = {
      {"threads", {"0", "-1", "", "2.5", "two", "3 ", "99999999999999999999"}},
      {"task", {"Embed", ""}},
      {"logits", {"yes"}},
      {"background", {"", "red", "#fff", "ffffff", "#-1ffff", "#gg0000"}},
      {"model", {""}},
      {"prefix", {"caf\xe9"}},
      {"delimiter", {"", ",,", "\"", "\n", "\xa7", "§"}},
      {"max_errors", {"-1", "1.5", "101%", "%", "nan%"}},
      {"shard", {"4/4", "0/0", "-1/4", "1", "1/2/3", "/"}},
      {"device", {"gpu", "cuda:", "cuda:0,", "cuda:0,0", "cuda:-1", "cpu:0"}},
      {"memory_limit", {"512", "lots"}},
      {"gpu_memory_fraction", {"0", "1.01", "nan", "50%"}},
  };
  for (const auto& [name, texts] : refused) {
    const Option& option = option_named(name);
    for (const std::string& text : texts) {
      JobOptions options;
      EXPECT_THAT([&] { option.set(options, {text}); },
                  test::throws<UsageError>(option.flag() + " takes ", "not '" + text + "'"));
    }
  }
}

TEST(Options, SuggestTheNameThatWasMeant) {
  EXPECT_THAT([] { option_named("batch-size"); },
              test::throws<UsageError>("did you mean 'batch_size'"));
  EXPECT_EQ(option_like("thread", option_groups()), &option_named("threads"));
  EXPECT_EQ(option_like("watermelon", option_groups()), nullptr);
}

TEST(Options, RefuseATextThatIsNotUtf8) {
  JobOptions options;
  EXPECT_THAT([&] { option_named("prompt").set(options, {"\xFF"}); },
              test::throws<UsageError>("UTF-8"));
}

}  // namespace
}  // namespace stoker
