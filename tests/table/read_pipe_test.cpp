#include <thread>

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

/// An input that is a pipe which stays open until `end`.
class ReadPipe : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(pipe(ends_.data()), 0);
    input_.options.input = {"/dev/fd/" + std::to_string(ends_[0])};
  }
  void TearDown() override {
    for (const int descriptor : ends_) close(descriptor);
  }

  void send(std::string_view bytes) {
    ASSERT_EQ(write(ends_[1], bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void end() { close(std::exchange(ends_[1], -1)); }

  static std::vector<std::string> next_rows(RowSource& source) {
    std::vector<std::string> lines;
    if (const auto rows = source.next(100, 1 << 20)) describe_rows(*rows, lines);
    return lines;
  }

  MemoryInput input_;

 private:
  std::array<int, 2> ends_{};
};

TEST_F(ReadPipe, PassesOnTheRowsThatHaveArrived) {
  send("{\"text\":\"a\"}\n{\"text\":\"b\"}\n{\"te");
  const std::unique_ptr<InputTable> table = input_.open();
  EXPECT_THAT(table->files(), testing::IsEmpty());
  const std::unique_ptr<RowSource> source = table->read(0, 0);
  EXPECT_THAT(next_rows(*source), testing::ElementsAre("a|null", "b|null"));
  send("xt\":\"c\",\"n\":1}\n");
  EXPECT_THAT(next_rows(*source), testing::ElementsAre("c|{\"n\":1}"));
  end();
  EXPECT_THAT(next_rows(*source), testing::IsEmpty());
}

TEST_F(ReadPipe, SettlesTheQuotingWithWhatHasArrived) {
  input_.options.input_format = InputFormat::kTsv;
  send("id\ttext\n1\ta\n");
  const std::unique_ptr<InputTable> table = input_.open();
  const std::unique_ptr<RowSource> source = table->read(0, 0);
  EXPECT_THAT(next_rows(*source), testing::ElementsAre("1|a"));
  send("2\t\"b\"\n3\t\"No\" she said\n");
  EXPECT_THAT(next_rows(*source), testing::ElementsAre("2|\"b\"", "3|\"No\" she said"));
}

TEST_F(ReadPipe, NoticesACancellationWhileItWaits) {
  input_.options.input_format = InputFormat::kCsv;
  send("text\n");
  const std::unique_ptr<InputTable> table = input_.open();
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(400));
    input_.cancellation.request();
  });
  EXPECT_THROW(table->read(0, 0)->next(1, 1), Cancelled);
}

TEST_F(ReadPipe, RefusesParquet) {
  input_.options.input_format = InputFormat::kParquet;
  EXPECT_THAT([&] { input_.open(); }, throws<UsageError>("Parquet", "pipe"));
}

}  // namespace
}  // namespace stoker::test
