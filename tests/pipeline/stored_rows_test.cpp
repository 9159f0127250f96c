#include "stoker/pipeline/stored_rows.h"

#include <random>

#include <gmock/gmock.h>

#include "pipeline/fakes.h"

namespace stoker::test {
namespace {

TEST(StoredRows, LeaveTheInputsAndJoinTheResultsInTheirPlaces) {
  const StoredResults stored{{0, 2, 3}, {int32_column({-10, -12, -13})}};
  const auto inputs = without_stored_rows({int32_column({10, 11, 12, 13, 14, 15})}, stored);
  EXPECT_TRUE(inputs.at(0)->Equals(int32_column({11, 14, 15})));

  RowResults results{
      .columns = inputs, .errors = {{1, "failed"}}, .null_rows = {0}, .truncated_rows = {0, 2}};
  add_stored_rows(stored, 6, results);
  EXPECT_TRUE(results.columns.at(0)->Equals(int32_column({-10, 11, -12, -13, 14, 15})));
  EXPECT_EQ(results.errors.at(0).row, 4);
  EXPECT_THAT(results.null_rows, testing::ElementsAre(1));
  EXPECT_THAT(results.truncated_rows, testing::ElementsAre(1, 5));
}

TEST(StoredRows, KeepTheirResultsAndAreNotComputed) {
  for (unsigned seed = 0; seed < 48; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Rig rig;
    rig.script.stream_rows = {40, 0, 23};
    rig.script.rows_per_read = 1 + static_cast<int>(random() % 30);
    rig.script.models = 1 + static_cast<int>(seed % 2);
    rig.other_infos = {rig.info};
    rig.script.input = [](int id) { return id % 17; };
    rig.script.fails = [](int id, Place place) { return id % 11 == static_cast<int>(place); };
    rig.reuse_bytes = seed / 2 % 2 == 0 ? 0 : 1 << 20;

    // None, some or all. No computed result is negative, so one that a repeat took would show.
    std::vector<std::array<bool, 2>> is_stored(63);
    int to_compute = 0;
    for (auto& row : is_stored) {
      for (int model = 0; model < rig.script.models; ++model) {
        row[model] = random() % 3 < seed / 4 % 4;
        to_compute += row[model] ? 0 : 1;
      }
    }
    rig.script.stored = [&](int id, int model) {
      return is_stored[id][model] ? std::optional(-1 - id) : std::nullopt;
    };
    rig.run();

    ASSERT_TRUE(rig.streams->written() == rig.expected());
    int tokens = 0;
    for (const auto& backend : rig.backends) {
      for (const int batch : backend->batches()) tokens += batch;
    }
    EXPECT_LE(tokens, 4 * to_compute);
  }
}

}  // namespace
}  // namespace stoker::test
