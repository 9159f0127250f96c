// Random histories of an input and of the runs over it, held to a simple model of the table.
// STOKER_SEEDS=FIRST-LAST runs other seeds.

#include <cstdlib>
#include <random>
#include <sstream>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "job/scored_table.h"

namespace stoker::test::scored {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::Not;

struct Version {
  Models models = {};  ///< None before there is a table.
  Files files = {};

  auto operator<=>(const Version&) const = default;
};
using Versions = std::set<Version>;

/// The model: what a run that finishes makes of each version that it does not refuse.
Versions after(const Versions& versions, const Command& command, const Files& input) {
  Versions made;
  for (const Version& version : versions) {
    if (!command.overwrite && !command.models.starts_with(version.models)) continue;
    Version next{command.models, input};
    if (!command.overwrite && !command.drops)
      next.files.insert(version.files.begin(), version.files.end());
    made.insert(next);
  }
  return made;
}

Versions matching(Versions versions, const Rows& rows) {
  std::erase_if(versions,
                [&](const Version& each) { return rows_of(each.files, each.models) != rows; });
  return versions;
}

/// Later runs may then start from nothing, without the flag.
bool gives_up_table(const Command& command, const Outcome& outcome) {
  return command.overwrite && outcome.wrote_part && !outcome.complete;
}

class History {
 public:
  History(const Layout& layout, unsigned seed) : table_(layout), random_(seed) {}

  void play(int steps) {
    for (int files = 1 + below(3); files > 0; --files) add_file();
    if (table_.layout.may_be_version_1() && below(2) == 0) {
      run_cleanly({.incremental = false});
    } else if (below(2) == 0) {
      run_cleanly({});
    }
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      for (int changes = below(3); changes > 0; --changes) change_input();
      const int choice = below(10);
      if (choice < 2) {
        run_cleanly({.drops = below(2) == 0});
      } else if (choice < 5) {
        run_alone(with_fault(random_command()));
      } else if (choice < 7) {
        run_shards();
      } else {
        race();
      }
    }
    if (!testing::Test::HasFailure()) run_cleanly({.drops = below(2) == 0});
  }

  std::string story() const {
    return fmt::format("{}the output has:\n  {}", story_, fmt::join(table_.files(), "\n  "));
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  auto one_of(const auto& range) { return *std::next(range.begin(), below(range.size())); }

  void write(const std::string& name, const std::vector<int>& texts) {
    story_ += fmt::format("write {} {}\n", name, texts);
    table_.write(name, texts);
    untouched_.erase(name);
  }

  void remove(const std::string& name) {
    story_ += fmt::format("remove {}\n", name);
    table_.remove(name);
  }

  /// It may take the name of a file that is there, or that has gone.
  void add_file() {
    std::vector<int> texts(1 + below(4));
    for (int& text : texts) text = ++last_text_;
    write(fmt::format("{}.csv", below(6)), texts);
  }

  void change_one_file() {
    auto [name, texts] = one_of(table_.input());
    const int choice = below(3);
    if (choice == 0) return add_file();
    if (choice == 1 && table_.input().size() > 1) return remove(name);
    texts[below(texts.size())] = ++last_text_;
    std::ranges::rotate(texts, texts.begin() + below(texts.size()));
    write(name, texts);
  }

  void change_input() {
    if (below(6) > 0) return change_one_file();
    std::vector<int> all;
    for (const auto& [name, texts] : Files(table_.input())) {
      all.insert(all.end(), texts.begin(), texts.end());
      remove(name);
    }
    write(fmt::format("all-{}.csv", ++last_text_), all);
    is_compacted_ = true;
  }

  Command random_command() {
    Command command{.models = one_of(bases_).models, .overwrite = below(5) == 0};
    command.drops = below(2) == 0;
    if (command.models.empty()) command.models = "a";
    if (below(command.overwrite ? 3 : 12) == 0)
      command.models = command.models[0] == 'a' ? "b" : "a";
    if (command.models.size() == 1 && below(10) == 0) command.models += 'c';
    command.incremental = !command.overwrite || table_.layout.may_be_version_1() || below(2) == 0;
    return command;
  }

  Command with_fault(Command command) {
    command.fails_at = below(16);
    command.fills_disk = below(3) == 0;
    return command;
  }

  void tell(const Command& command, const Outcome& outcome) {
    story_ +=
        fmt::format("run {}{}{} {}", command.models, command.incremental ? " incremental" : "",
                    command.overwrite ? " overwrite" : "", command.drops ? "drop" : "keep");
    if (command.shard) story_ += fmt::format(" {}/{}", command.shard->index, command.shard->count);
    if (outcome.was_failed)
      story_ += fmt::format(", {} at {}", command.fills_disk ? "full" : "killed", command.fails_at);
    story_ += fmt::format(": {}\n", outcome.complete ? "complete" : outcome.error);
  }

  /// Notes what these runs, in any order and on any of these inputs, may have made of the table.
  void note(const std::vector<std::pair<Command, Outcome>>& runs, const std::set<Files>& inputs) {
    for (const auto& [command, outcome] : runs) {
      if (gives_up_table(command, outcome)) planned_.emplace();
    }
    for (size_t known = 0; std::exchange(known, planned_.size()) != planned_.size();) {
      for (const auto& [command, outcome] : runs) {
        for (const Files& input : inputs) planned_.merge(after(planned_, command, input));
      }
    }
    for (const auto& [command, outcome] : runs) {
      tell(command, outcome);
      // A run that came to no version has no effect, unless it began to overwrite.
      if (outcome.wrote_version || gives_up_table(command, outcome)) bases_ = planned_;
      has_late_part_ |= runs.size() > 1 && outcome.wrote_late_part && outcome.was_failed;
      may_recompute_ |= command.overwrite || (is_compacted_ && !command.drops);
      may_have_strays_ |= table_.layout.is_delta() && (command.overwrite || runs.size() > 1);
      if (command.overwrite || command.models.size() > 1) untouched_.clear();
      if (outcome.error.empty() || outcome.was_failed) continue;

      const auto is_other = [&](const Version& version) {
        return !version.models.empty() && version.models != command.models;
      };
      const bool has_rival = std::ranges::any_of(planned_, is_other) ||
                             runs.front().first.models != runs.back().first.models;
      const auto says = [error = std::string_view(outcome.error)](const char* words) {
        return error.find(words) != std::string::npos;
      };
      EXPECT_TRUE(inputs.size() > 1 || (has_rival && says("different job")) ||
                  (command.shard && says("while its shards ran")))
          << outcome.error;
    }
    check_readers();
  }

  void check_readers() {
    for (; read_versions_ < table_.log.versions.size(); ++read_versions_) {
      const Rows rows = table_.read_version(table_.log.versions[read_versions_]);
      EXPECT_THAT(matching(planned_, rows), Not(IsEmpty())) << testing::PrintToString(rows);
    }
    if (const std::optional<Rows> rows = table_.read(); rows && !has_late_part_) {
      EXPECT_THAT(*rows, Not(IsEmpty()));
      EXPECT_THAT(matching(bases_, *rows), Not(IsEmpty())) << testing::PrintToString(*rows);
    }
  }

  void run_alone(const Command& command) {
    const Versions expected = after(bases_, command, table_.input());
    const Outcome outcome = table_.run(command);
    note({{command, outcome}}, {table_.input()});
    if (!outcome.complete || !command.incremental) return;
    EXPECT_THAT(matching(expected, table_.read().value_or(Rows())), Not(IsEmpty()));
  }

  void run_shards() {
    Command command = random_command();
    std::vector<int> order{0, 1, 2};
    order.resize(2 + below(2));
    std::ranges::shuffle(order, random_);
    for (const int index : order) {
      command.shard = Shard{index, static_cast<int>(order.size())};
      run_alone(below(5) == 0 ? with_fault(command) : command);
      if (below(4) == 0) change_input();
    }
  }

  void race() {
    std::array<Command, 2> commands{random_command(), random_command()};
    if (below(2) == 0) commands[1] = commands[0];
    const bool are_shards = below(4) == 0;
    for (int index = 0; index < 2; ++index) {
      if (are_shards) commands[index].shard = Shard{index, 2};
      if (below(4) == 0) commands[index] = with_fault(commands[index]);
    }
    std::vector<int> lengths(one_of(std::array{1, 2, 3, 200}));
    const int longest = lengths.size() > 3 ? one_of(std::array{3, 10, 30}) : 70;
    for (int& length : lengths) length = below(longest);
    story_ += fmt::format("race by turns of {}\n",
                          std::span(lengths).first(std::min<size_t>(lengths.size(), 8)));

    std::set<Files> inputs{table_.input()};
    const auto outcomes = table_.race(commands, lengths, [&] {
      if (below(3) == 0) change_one_file();
    });
    inputs.insert(table_.input());
    // If their plans differ, the loser may write parts that the winner's plan does not know of.
    may_recompute_ |= bases_.contains({}) || inputs.size() > 1 ||
                      commands[0].models != commands[1].models ||
                      commands[0].drops != commands[1].drops;
    note({{commands[0], outcomes[0]}, {commands[1], outcomes[1]}}, inputs);
  }

  /// Without `--overwrite`, and with the models of one of the runs that may have had the last word.
  void run_cleanly(Command command) {
    const std::set<int64_t> stored = table_.finished_scores();
    std::set<Models> candidates;
    for (const Version& version : planned_)
      candidates.insert(version.models.empty() ? "a" : version.models);

    Outcome outcome;
    Versions expected;
    for (auto models = candidates.begin(); models != candidates.end() && !outcome.complete;
         ++models) {
      command.models = *models;
      expected = after(bases_, command, table_.input());
      outcome = table_.run(command);
      outcome.wrote_version |= !command.incremental;
      note({{command, outcome}}, {table_.input()});
    }
    ASSERT_TRUE(outcome.complete);
    const Rows rows = table_.read().value_or(Rows());
    bases_ = planned_ = matching(expected, rows);
    ASSERT_THAT(bases_, Not(IsEmpty())) << testing::PrintToString(rows);

    for (const int64_t score : outcome.computed)
      EXPECT_TRUE(may_recompute_ || !stored.contains(score)) << score << " was computed again";
    for (const std::string& name : untouched_)
      EXPECT_THAT(outcome.opened_inputs, Not(Contains(name)));
    check_no_strays();

    may_recompute_ = is_compacted_ = has_late_part_ = false;
    for (const auto& [name, texts] : table_.input()) untouched_.insert(name);
    if (table_.layout.is_delta() && table_.layout.partition_by.empty() && below(3) == 0) {
      story_ += "optimize\n";
      table_.optimize();
      check_readers();
    }
  }

  void check_no_strays() const {
    std::set<std::string> strays = table_.files();
    for (const DeltaSnapshot& version : table_.log.versions) {
      for (const DeltaFile& file : version.files)
        EXPECT_TRUE(fs::exists(table_.output + "/" + file.path)) << file.path;
      for (const DeltaFile& file : version.files) strays.erase(file.path);
    }
    // A plain folder's parts have all been read.
    if (!table_.layout.is_delta() || may_have_strays_) {
      for (const std::string& part : table_.parts()) strays.erase(part);
    }
    strays.erase("_SUCCESS");
    if (strays.empty()) return;
    EXPECT_THAT(strays, testing::ElementsAre(testing::EndsWith(".committed"),
                                             testing::HasSubstr("_stoker-")));
  }

  Table table_;
  std::mt19937 random_;
  std::string story_;
  int last_text_ = 0;

  Versions bases_{Version()};    ///< The table's version is one of these.
  Versions planned_{Version()};  ///< And those that unfinished runs were making.
  size_t read_versions_ = 0;

  // Since the last clean run.
  std::set<std::string> untouched_;  ///< Input files that no run has a reason to open.
  bool is_compacted_ = false;
  bool may_recompute_ = false;

  /// Nothing can stop a run from publishing a part just after another has completed the folder. If
  /// it is killed before it takes back `_SUCCESS`, readers get that part until the next run.
  bool has_late_part_ = false;

  bool may_have_strays_ = false;  ///< Parts that are left to VACUUM.
};

class RandomHistories : public testing::TestWithParam<Layout> {};

TEST_P(RandomHistories, LoseNothingAndDoubleNothing) {
  unsigned first = 0;
  unsigned last = 7;
  char dash = 0;
  if (const char* seeds = std::getenv("STOKER_SEEDS"))
    std::istringstream(seeds) >> first >> dash >> last;
  for (unsigned seed = first; seed <= last; ++seed) {
    History history(GetParam(), seed * 31 + static_cast<unsigned>(GetParam().name.size()));
    history.play(/*steps=*/6);
    ASSERT_FALSE(HasFailure()) << "seed " << seed << "\n" << history.story();
  }
}

INSTANTIATE_TEST_SUITE_P(Update, RandomHistories,
                         testing::Values(Layout{"Plain"},
                                         Layout{"ByKind", FolderFormat::kParquet, "kind"},
                                         Layout{"ByLabel", FolderFormat::kParquet, "m_label"},
                                         Layout{"WholeDelta", FolderFormat::kDelta},
                                         Layout{"DeltaByLabel", FolderFormat::kDelta, "m_label"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace stoker::test::scored
