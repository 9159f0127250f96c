// One update that replaces rows, stopped or overtaken at each of its operations in turn.

#include <gmock/gmock.h>
#include <unistd.h>

#include "job/scored_table.h"
#include "stoker/base/descriptor.h"

namespace stoker::test::scored {
namespace {

using testing::AnyOf;
using testing::IsEmpty;
using testing::IsSubsetOf;

/// The edited file shares a part with one that has gone, whose rows the output alone has.
class Replacement : public testing::TestWithParam<Layout> {
 protected:
  void SetUp() override {
    table.write("a.csv", {1});
    table.write("b.csv", {2, 3});
    table.write("c.csv", {4, 5, 6});
    ASSERT_EQ(table.run({}).error, "");
    table.remove("a.csv");
    table.write("b.csv", {7, 3});
    restore = table.save();
  }

  /// Also that it computes nothing that a part has.
  void expect_run_to_give(const Command& command, const Rows& expected) {
    const std::set<int64_t> stored = table.finished_scores();
    const Outcome outcome = table.run(command);
    ASSERT_EQ(outcome.error, "");
    EXPECT_EQ(table.read(), expected);
    for (const int64_t score : outcome.computed) EXPECT_FALSE(stored.contains(score)) << score;
    // The manifest, its marker, and in a plain folder _SUCCESS.
    EXPECT_EQ(table.files().size() - table.parts().size(), table.layout.is_delta() ? 2 : 3);
    for (const DeltaSnapshot& version : table.log.versions)
      EXPECT_THAT(table.read_version(version), AnyOf(before, after, expected));
  }

  void expect_readers_to_see(const Rows& one, const Rows& other) const {
    EXPECT_THAT(table.read().value_or(one), AnyOf(one, other));
  }

  Table table{GetParam()};
  std::function<void()> restore;
  const Rows before = rows_of({{"", {1, 2, 3, 4, 5, 6}}}, "a");
  const Rows after = rows_of({{"", {1, 7, 3, 4, 5, 6}}}, "a");
};

TEST_P(Replacement, SurvivesAKillOrAFullDiskAtEveryChange) {
  for (const bool fills_disk : {false, true}) {
    for (int change = 0, reached = 1; reached && !HasFailure(); ++change) {
      SCOPED_TRACE(testing::Message() << "full disk " << fills_disk << ", change " << change);
      restore();
      const Outcome outcome = table.run({.fails_at = change, .fills_disk = fills_disk});
      reached = outcome.was_failed;
      EXPECT_TRUE(outcome.complete || outcome.error.ends_with(WatchedStorage::kReason))
          << outcome.error;
      expect_readers_to_see(before, after);
      expect_run_to_give({}, after);
    }
  }
}

TEST_P(Replacement, SurvivesTheRemovalOfItsHiddenManifest) {
  const Outcome outcome = table.run({.loses_manifest = true});
  EXPECT_TRUE(outcome.lost_manifest);
  EXPECT_EQ(outcome.error, "");
  EXPECT_EQ(table.read(), after);
}

TEST_P(Replacement, SucceedsWheneverASecondRunComes) {
  for (int moment = 0, reached = 1; reached && !HasFailure(); ++moment) {
    SCOPED_TRACE(moment);
    restore();
    const auto [first, second] = table.race({}, {moment});
    reached = first.operations > moment;
    EXPECT_EQ(first.error + second.error, "");
    EXPECT_EQ(table.read(), after);
  }
}

TEST_P(Replacement, ThatSupersedesAPlanYieldsIfThatIsCommittedFirst) {
  ASSERT_TRUE(table.run({.drops = true, .fails_at = 2}).was_failed);
  restore = table.save();
  for (int moment = 0, reached = 1; reached && !HasFailure(); ++moment) {
    SCOPED_TRACE(moment);
    restore();
    const auto [keeping, dropping] = table.race({{{}, {.drops = true}}}, {moment});
    reached = keeping.operations > moment;
    EXPECT_EQ(keeping.error + dropping.error, "");
    EXPECT_EQ(table.read(), rows_of(table.input(), "a"));
  }
}

TEST_P(Replacement, IsCompletedByTwoShardsWheneverTheSecondComes) {
  for (int moment = 0, reached = 1; reached && !HasFailure(); ++moment) {
    SCOPED_TRACE(moment);
    restore();
    const auto [first, second] =
        table.race({{{.shard = Shard{0, 2}}, {.shard = Shard{1, 2}}}}, {moment});
    reached = first.operations > moment;
    EXPECT_EQ(first.error + second.error, "");
    EXPECT_EQ(table.read(), after);
  }
}

TEST_P(Replacement, ByAnotherModelIsResumedOrUndoneAfterEveryKill) {
  const Rows overwritten = rows_of(table.input(), "b");
  for (int change = 0, reached = 1; reached && !HasFailure(); ++change) {
    SCOPED_TRACE(change);
    restore();
    const Outcome killed = table.run({.models = "b", .overwrite = true, .fails_at = change});
    reached = killed.was_failed;
    expect_readers_to_see(before, overwritten);
    if (!killed.wrote_part) {
      expect_run_to_give({}, after);
    } else {
      const bool has_flag = change % 2 == 0 && !killed.wrote_version;
      expect_run_to_give({.models = "b", .overwrite = has_flag}, overwritten);
    }
  }
}

TEST_P(Replacement, LeavesAnOverwriteThatOvertookItToBeResumed) {
  const Command shard{.overwrite = true, .shard = Shard{0, 2}};
  const Rows overwritten = rows_of(table.input(), "a");
  const int operations = table.run({}).operations;
  for (int moment = operations / 2; moment < operations && !HasFailure(); ++moment) {
    SCOPED_TRACE(moment);
    restore();
    table.race({{{}, shard}}, {moment});
    expect_readers_to_see(after, overwritten);
    EXPECT_EQ(table.run({}).error, "");
    EXPECT_THAT(table.read().value_or(Rows()), AnyOf(after, overwritten));
  }
}

INSTANTIATE_TEST_SUITE_P(Update, Replacement,
                         testing::Values(Layout{"Plain"},
                                         Layout{"ByLabel", FolderFormat::kParquet, "m_label"},
                                         Layout{"Delta", FolderFormat::kDelta}),
                         testing::PrintToStringParamName());

TEST(Overwrite, RemovesNothingOfEitherVersionUntilItsFirstPartIsThere) {
  for (const auto& [was_incremental, incremental] :
       {std::pair{false, false}, {false, true}, {true, false}}) {
    Table table({"Plain"});
    table.write("a.csv", {1, 2, 3, 4});
    ASSERT_TRUE(table.run({.incremental = was_incremental}).complete);
    const std::set<std::string> old_parts = table.parts();
    const auto restore = table.save();
    for (int change = 0, reached = 1; reached; ++change) {
      SCOPED_TRACE(testing::Message() << "incremental " << was_incremental << " and then "
                                      << incremental << ", change " << change);
      restore();
      Command command{.models = "b", .incremental = incremental, .overwrite = true};
      command.fails_at = change;
      const Outcome killed = table.run(command);
      reached = killed.was_failed;
      const Rows before = rows_of(table.input(), "a");
      ASSERT_THAT(table.read().value_or(before), AnyOf(before, rows_of(table.input(), "b")));
      if (!killed.wrote_part) {
        ASSERT_THAT(old_parts, IsSubsetOf(table.parts()));
        const Outcome undone = table.run({.incremental = incremental});
        ASSERT_EQ(table.read(), before) << undone.error;
        ASSERT_THAT(undone.computed, IsEmpty());
      }
      command.fails_at = kNever;
      ASSERT_EQ(table.run(command).error, "");
      ASSERT_EQ(table.read(), rows_of(table.input(), "b"));
    }
  }
}

TEST(DeltaOutput, LogsAVersionThatWasMarkedAsAnotherPlanCame) {
  Table table({"Delta", FolderFormat::kDelta});
  table.write("a.csv", {1, 2});
  table.run({});
  table.optimize();
  table.write("b.csv", {3});
  table.run({.fails_at = 1});

  // The plan of an --overwrite that is killed at once appears just after the append's marker.
  const auto restore = table.save();
  table.run({.models = "b", .overwrite = true, .fails_at = 1});
  const auto find_file = [&](const char* pattern) {
    for (const std::string& path : table.files()) {
      if (testing::Value(path, testing::ContainsRegex(pattern))) return table.output + "/" + path;
    }
    return std::string();
  };
  const std::string plan = find_file("-000005-");
  const fs::path aside = table.folder.path() / "plan";
  fs::rename(plan, aside);
  restore();
  table.run({}, [&] {
    if (fs::exists(aside) && !find_file("-000004-.*committed").empty()) fs::rename(aside, plan);
  });
  EXPECT_FALSE(fs::exists(aside));
  EXPECT_EQ(table.run({}).error, "");
  EXPECT_EQ(table.read(), rows_of(table.input(), "a"));
}

TEST(Adoption, LosesNothingWheneverAPlainRunComes) {
  Table table({"Plain"});
  table.write("a.csv", {1, 2, 3, 4});
  ASSERT_TRUE(table.run({.incremental = false, .fails_at = 1}).wrote_part);
  const Rows expected = rows_of(table.input(), "a");
  const auto restore = table.save();
  for (const bool adopts_first : {false, true}) {
    for (int moment = 0, reached = 1; reached; ++moment) {
      SCOPED_TRACE(testing::Message() << "adopts first " << adopts_first << ", moment " << moment);
      restore();
      const auto outcomes =
          table.race({{{.incremental = adopts_first}, {.incremental = !adopts_first}}}, {moment});
      reached = outcomes[0].operations > moment;
      ASSERT_EQ(table.read().value_or(expected), expected);
      ASSERT_EQ(table.run({}).error, "");
      ASSERT_EQ(table.read(), expected);
    }
  }
}

TEST(Overwrite, FromAPipeFailsWhenOvertakenSinceItsRowsAreGone) {
  Table table({"ByKind", FolderFormat::kParquet, "kind"});
  table.write("a.csv", {1});
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reading(ends[0]);
  const std::string_view row = R"({"text": "t2", "kind": "k1"})";
  ASSERT_EQ(write(Descriptor(ends[1]).number(), row.data(), row.size()), row.size());

  // The second run comes once the first has read the pipe and proposed its plan.
  bool has_come = false;
  const Outcome piped = table.run(
      {.incremental = false, .overwrite = true, .input = fmt::format("/dev/fd/{}", ends[0])}, [&] {
        if (table.files().empty() || std::exchange(has_come, true)) return;
        EXPECT_TRUE(table.run({.overwrite = true}).complete);
      });
  EXPECT_THAT(piped.error, testing::HasSubstr("run the job again"));
  EXPECT_EQ(table.read(), rows_of(table.input(), "a"));
}

}  // namespace
}  // namespace stoker::test::scored
