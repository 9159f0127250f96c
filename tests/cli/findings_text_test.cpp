// No sentence may contradict the figures beside it. Both are read back from the printed text, for
// seeded random jobs.

#include "stoker/cli/findings_text.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>

#include <gmock/gmock.h>

#include "stoker/tuning/analysis/doctor.h"
#include "stoker/tuning/analysis/tuner.h"
#include "tuning/simulated_runner.h"

namespace stoker::cli {
namespace {

/// The printed text as one line, with no commas in its numbers.
class PrintedFindings {
 public:
  explicit PrintedFindings(const std::string& page) {
    for (size_t at = 0; at < page.size(); ++at) {
      const char letter = page[at] == '\n' ? ' ' : page[at];
      const bool is_in_number = letter == ',' && std::isdigit(page[at + 1]) != 0;
      if (!is_in_number && (letter != ' ' || !text_.ends_with(' '))) text_ += letter;
    }
  }

  bool says(std::string_view words) const { return text_.find(words) != std::string::npos; }

  /// The number after the first place where these words are followed by one.
  double number_after(const std::string& words) const { return std::stod(number_on(words)); }

  std::string word_after(const std::string& words) const {
    const size_t begin = text_.find(words) + words.size();
    return text_.substr(begin, text_.find(' ', begin) - begin);
  }

  /// That number and all that follows it.
  std::string number_on(const std::string& words) const {
    for (size_t at = text_.find(words); at != std::string::npos; at = text_.find(words, at + 1)) {
      if (std::isdigit(text_[at + words.size()]) != 0) return text_.substr(at + words.size());
    }
    throw std::out_of_range("no number after: " + words);
  }

  double projected_seconds() const {
    std::istringstream words(number_on("run takes about "));
    double seconds = 0;
    std::string unit;
    for (double count = 0; words >> count >> unit;) {
      seconds += count * (unit == "h" ? 3600 : unit == "min" ? 60 : 1);
    }
    return seconds;
  }

  /// From the last column of the table of stages.
  double limiting_percent(const std::string& stage) const {
    std::istringstream cells(number_on(' ' + stage + ' '));
    std::string cell;
    cells >> cell >> cell >> cell >> cell;
    return std::stod(cell);
  }

 private:
  std::string text_;
};

test::SimulatedJob random_simulated_job(std::mt19937& random) {
  const auto cost = [&](double most) {
    return std::pow(most, std::uniform_real_distribution<>()(random));
  };
  test::SimulatedJob job{.on_gpu = random() % 2 == 0,
                         .read = cost(300),
                         .read_wait = random() % 4 == 0 ? cost(5000) : 0,
                         .prepare = cost(1000),
                         .model = cost(3000),
                         .write = cost(300),
                         .write_wait = random() % 4 == 0 ? cost(5000) : 0,
                         .denied_share = random() % 4 == 0 ? 0.5 : 0};
  if (random() % 2 == 0) job.given.lanes = 1;
  return job;
}

void expect_load_is_told(const PrintedFindings& printed, double denied_share) {
  const bool is_busy = denied_share > 0;
  EXPECT_EQ(printed.says("The machine was busy"), is_busy);
  EXPECT_EQ(printed.says("While the machine is this busy"), is_busy);
  EXPECT_EQ(printed.says("was denied 50% of the processor time"), is_busy);
}

/// What printing to three digits can move a ratio by.
constexpr double kPrintedRounding = 1.015;

TEST(DiagnosisText, NeverContradictsItsFigures) {
  std::mt19937 random(1);
  std::set<std::string> verdicts;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const test::SimulatedJob job = random_simulated_job(random);
    test::SimulatedRunner runner(job, seed, /*noise=*/0.02 * (seed % 8));
    const tuning::Diagnosis diagnosis = tuning::diagnose(runner, seed % 5 == 0 ? 2 : 20);
    const std::string page = diagnosis_text(diagnosis);
    SCOPED_TRACE(page);
    const PrintedFindings printed(page);

    const double whole = printed.number_after("the job ");
    const double without = printed.number_after("without the model ");
    const double alone = printed.number_after("the model alone ");
    EXPECT_LE(whole, std::min(without, alone));
    EXPECT_NEAR(printed.number_after("input, of ") / whole / printed.projected_seconds(), 1, 0.02);
    if (printed.says("model alone does")) {
      EXPECT_EQ(printed.number_after("model alone does "), alone);
      EXPECT_EQ(printed.number_after("the job without it "), without);
    }

    EXPECT_EQ(printed.says("limits this job"), diagnosis.conclusive);
    if (printed.says("The model limits")) {
      verdicts.insert("model");
      EXPECT_GT(without / alone * kPrintedRounding, job.denied_share > 0 ? 2.2 : 1.1);
    } else if (printed.says("limits this job")) {
      const std::string stage = printed.word_after("this job, in the ");
      verdicts.insert(stage);
      EXPECT_EQ(printed.says("The input limits"), stage == "read" || stage == "prepare");
      EXPECT_NEAR(printed.number_after("answers for "), printed.limiting_percent(stage), 0.5);
      EXPECT_TRUE(without <= alone || printed.says("together they do only"));
    } else if (printed.says("they answer for")) {
      verdicts.insert("two sides");
      EXPECT_LE(printed.number_after("they answer for ") - 0.5,
                printed.number_after("one is over ") * (printed.number_after("% and ") + 0.5));
    } else {
      verdicts.insert("a side and the model");
      EXPECT_LE(std::max(without / alone, alone / without),
                printed.number_after("one is over ") * kPrintedRounding);
    }
    if (std::min(without, alone) < 1.08 * whole) {
      EXPECT_TRUE(printed.says("within noise of the job"));
    }

    EXPECT_FALSE(printed.says("No flag was found") && printed.says("Changes that helped"));
    for (const tuning::Remedy& remedy : diagnosis.remedies) {
      EXPECT_GT(remedy.gain.least, 1);
      EXPECT_LE(remedy.gain.least, remedy.gain.factor);
    }
    expect_load_is_told(printed, job.denied_share);
  }
  EXPECT_THAT(verdicts, testing::IsSupersetOf({"model", "read", "prepare", "write", "two sides",
                                               "a side and the model"}));
}

TEST(TuningText, NeverContradictsItsFigures) {
  std::mt19937 random(2);
  std::set<bool> outcomes;
  for (unsigned seed = 0; seed < 60; ++seed) {
    const test::SimulatedJob job = random_simulated_job(random);
    test::SimulatedRunner runner(job, seed, /*noise=*/0.01);
    const tuning::Tuning tuning = tuning::tune(runner, 30);
    const std::string page = tuning_text(tuning);
    SCOPED_TRACE(page);
    const PrintedFindings printed(page);

    double rate = printed.number_after("as given ");
    outcomes.insert(printed.says("The tuned settings run"));
    if (printed.says("The tuned settings run")) {
      const double tuned = printed.number_after(" tuned ");
      EXPECT_NEAR(tuned / rate / printed.number_after("settings run "), 1, 0.05);
      EXPECT_GT(printed.number_after("those given ("), 1);
      rate = tuned;
    }
    EXPECT_NEAR(printed.number_after("input, of ") / rate / printed.projected_seconds(), 1, 0.02);
    const double true_rate =
        job.rate(tuning::changed(job.given, tuning.changes)) * (1 - job.denied_share);
    EXPECT_NEAR(rate / true_rate, 1, 0.1);
    expect_load_is_told(printed, job.denied_share);
  }
  EXPECT_EQ(outcomes.size(), 2);
}

TEST(DiagnosisText, GivesNoShareOfThePeakOnABusyMachine) {
  tuning::Diagnosis diagnosis;
  diagnosis.job.metrics.seconds = 1;
  diagnosis.model_multiply_adds = 3e10;
  diagnosis.peak_multiply_adds = 1e11;
  EXPECT_THAT(diagnosis_text(diagnosis), testing::HasSubstr("30% of the measured peak"));
  diagnosis.cpu = {.elapsed = 1, .own = 1, .stolen = 1};
  EXPECT_THAT(diagnosis_text(diagnosis), testing::Not(testing::HasSubstr("30%")));
}

}  // namespace
}  // namespace stoker::cli
