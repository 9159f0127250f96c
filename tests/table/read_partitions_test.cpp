#include <numeric>
#include <random>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/table.h>
#include <arrow/util/compression.h>
#include <gmock/gmock.h>
#include <parquet/arrow/writer.h>

#include "stoker/base/arrow_status.h"
#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using Random = std::mt19937;

int64_t pick(Random& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

std::string random_text(Random& random, int64_t max_length) {
  std::string text(pick(random, 1, max_length), ' ');
  for (char& letter : text) letter = "abc ,\"\n"[random() % 7];
  return text;
}

/// The columns id and text, and if `nested` a list.
std::shared_ptr<arrow::RecordBatch> random_rows(Random& random, int64_t count, bool nested,
                                                int64_t max_length = 30) {
  arrow::Int64Builder ids;
  arrow::StringBuilder texts;
  const auto items = std::make_shared<arrow::Int64Builder>();
  arrow::ListBuilder lists(arrow::default_memory_pool(), items,
                           arrow::list(arrow::field("element", arrow::int64())));
  for (int64_t row = 0; row < count; ++row) {
    check(ids.Append(row), "id");
    check(random() % 9 ? texts.Append(random_text(random, max_length)) : texts.AppendNull(),
          "text");
    check(lists.Append(), "list");
    for (int64_t left = pick(random, 0, 3); left > 0; --left) check(items->Append(row), "item");
  }
  arrow::ArrayVector columns = {*ids.Finish(), *texts.Finish()};
  arrow::FieldVector fields = {arrow::field("id", arrow::int64()),
                               arrow::field("text", arrow::utf8())};
  if (nested) fields.push_back(arrow::field("list", columns.emplace_back(*lists.Finish())->type()));
  return arrow::RecordBatch::Make(arrow::schema(fields), count, columns);
}

template <class Write>
std::string written_by(const Write& write) {
  const auto out = *arrow::io::BufferOutputStream::Create();
  write(out);
  return (*out->Finish())->ToString();
}

std::string as_parquet(const std::shared_ptr<arrow::RecordBatch>& rows, int64_t group_rows,
                       int64_t page_bytes, bool dictionary = false, bool second_version = false) {
  parquet::WriterProperties::Builder properties;
  properties.data_pagesize(page_bytes)->write_batch_size(7)->enable_page_checksum();
  properties.dictionary_pagesize_limit(page_bytes * 4);
  if (!dictionary) properties.disable_dictionary();
  if (second_version) properties.data_page_version(parquet::ParquetDataPageVersion::V2);
  return written_by([&](const auto& out) {
    check(parquet::arrow::WriteTable(**arrow::Table::FromRecordBatches({rows}),
                                     arrow::default_memory_pool(), out, group_rows,
                                     properties.build()),
          "Parquet");
  });
}

std::string as_ipc(const std::shared_ptr<arrow::RecordBatch>& rows, int64_t batch_rows,
                   bool stream) {
  return written_by([&](const auto& out) {
    const auto writer = stream ? *arrow::ipc::MakeStreamWriter(out, rows->schema())
                               : *arrow::ipc::MakeFileWriter(out, rows->schema());
    check(writer->WriteTable(**arrow::Table::FromRecordBatches({rows}), batch_rows), "IPC");
    check(writer->Close(), "IPC");
  });
}

std::string compressed(const std::string& bytes, arrow::Compression::type compression) {
  const auto codec = *arrow::util::Codec::Create(compression);
  return written_by([&](const auto& out) {
    const auto stream = *arrow::io::CompressedOutputStream::Make(codec.get(), out);
    check(stream->Write(bytes.data(), std::ssize(bytes)), "compressing");
    check(stream->Close(), "compressing");
  });
}

std::string replaced(const std::string& text, char from, std::string_view to) {
  std::string result;
  for (const char letter : text) result += letter == from ? to : std::string_view(&letter, 1);
  return result;
}

/// Text with blank and malformed lines in it. `expected` gets its rows, errors as far as the line.
std::string random_text_file(Random& random, const std::string& name, bool is_csv,
                             std::vector<std::string>& expected) {
  const std::string line_end = random() % 2 ? "\n" : "\r\n";
  std::string bytes = is_csv ? "\xef\xbb\xbf"
                               "id,text" +
                                   line_end
                             : "";
  const int64_t count = pick(random, 1, 60);
  for (int64_t row = 0; row < count; ++row) {
    if (random() % 8 == 0) bytes += line_end;
    const std::string id = std::to_string(row);
    const std::string text = random_text(random, 30);
    if (row > 0 && random() % 8 == 0) {
      expected.push_back(fmt::format("{} ! {} line {}", is_csv ? "x|null" : "null|null|x", name,
                                     std::ranges::count(bytes, '\n') + 1));
      bytes += "x" + line_end;
    } else if (is_csv) {
      expected.push_back(fmt::format("{}|{}", id, text));
      bytes += fmt::format("{},\"{}\"{}", id, replaced(text, '"', "\"\""), line_end);
    } else {
      expected.push_back(fmt::format("{}|{}|null", id, text));
      bytes += fmt::format(R"({{"id":{},"text":"{}"}}{})", id,
                           replaced(replaced(text, '"', "\\\""), '\n', "\\n"), line_end);
    }
  }
  return bytes;
}

/// Adds a file of one of the four formats, and its rows to `expected`.
void add_random_file(Random& random, int format, bool nested, MemoryInput& input,
                     std::vector<std::string>& expected) {
  const std::string name = std::to_string(input.storage->files.size()) +
                           std::array{".csv", ".jsonl", ".parquet", ".arrow"}[format];
  if (format < 2) {
    const std::string bytes = random_text_file(random, name, format == 0, expected);
    if (random() % 4 > 0) return input.add(name, bytes);
    const auto kind = random() % 2 ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
    const size_t middle = random() % bytes.size();
    return input.add(
        name, compressed(bytes.substr(0, middle), kind) + compressed(bytes.substr(middle), kind));
  }
  const auto rows = random_rows(random, pick(random, 0, 150), nested);
  describe_rows({.carried = rows, .inputs = {}, .errors = {}}, expected);
  const int64_t group_rows = pick(random, 1, 200);
  const uint32_t options = random();
  input.add(name, format == 2
                      ? as_parquet(rows, group_rows, pick(random, 1, 300), options & 1, options & 2)
                      : as_ipc(rows, group_rows, options % 4 == 0));
}

/// Reads a partition by random batches, and now and then begins again with a skip, as a resumed
/// job does.
std::vector<std::string> read_with_restarts(Random& random, const InputTable& table,
                                            size_t partition) {
  std::vector<std::string> lines;
  std::unique_ptr<RowSource> source = table.read(partition, 0);
  while (true) {
    if (random() % 3 == 0) source = table.read(partition, std::ssize(lines));
    const int64_t max_rows = pick(random, 1, 40);
    const std::optional<InputRows> rows = source->next(max_rows, pick(random, 1, 2000));
    if (!rows) break;
    EXPECT_THAT(rows->carried->num_rows(), testing::AllOf(testing::Gt(0), testing::Le(max_rows)));
    EXPECT_TRUE(rows->carried->ValidateFull().ok());
    for (const RowError& error : rows->errors)
      EXPECT_TRUE(rows->inputs[0].columns[0]->IsNull(error.row));
    describe_rows(*rows, lines);
  }
  EXPECT_FALSE(table.read(partition, std::ssize(lines) + 5)->next(1, 1));
  for (std::string& line : lines) line = line.substr(0, line.find(": ", line.find(" ! ")));
  return lines;
}

TEST(Partitions, AnyDivisionAndAnySkipGiveTheSameRows) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    MemoryInput input;
    std::vector<std::string> expected;
    for (int64_t left = pick(random, 1, 4); left > 0; --left) {
      add_random_file(random, seed % 4, seed % 8 >= 4, input, expected);
    }
    if (random() % 2) {
      input.options.partitions = pick(random, 1, 40);
    } else {
      input.options.max_partition_bytes = pick(random, 20, 3000);
    }
    const std::unique_ptr<InputTable> table = input.open();

    std::vector<size_t> order(table->partition_bytes().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    std::vector<std::vector<std::string>> partitions(order.size());
    for (const size_t index : order) partitions[index] = read_with_restarts(random, *table, index);
    std::vector<std::string> rows;
    for (const auto& lines : partitions) rows.insert(rows.end(), lines.begin(), lines.end());
    ASSERT_EQ(rows, expected) << "seed " << seed;
  }
}

TEST(Partitions, AreBalancedAcrossOneLargeFileAndSmallOnes) {
  Random random(1);
  MemoryInput input("0.parquet", as_parquet(random_rows(random, 20'000, false), 20'000, 4096));
  for (int file = 1; file < 30; ++file) {
    input.add(fmt::format("{}.parquet", file),
              as_parquet(random_rows(random, 100, false), 100, 4096));
  }
  input.options.partitions = 8;
  const std::unique_ptr<InputTable> table = input.open();
  ASSERT_EQ(table->partition_bytes().size(), 8);
  const auto [least, most] = std::ranges::minmax(table->partition_bytes());
  EXPECT_LT(most, least * 115 / 100);

  for (size_t partition = 0; partition < 8; ++partition) {
    int64_t stored_bytes = 0;
    const std::unique_ptr<RowSource> source = table->read(partition, 0);
    while (const auto rows = source->next(500, 1 << 20)) stored_bytes += rows->stored_bytes;
    EXPECT_NEAR(stored_bytes, table->partition_bytes()[partition], 50);
  }
}

TEST(Partitions, OfCsvScanTheFileAtMostOnceMore) {
  std::string bytes = "id,text\n";
  while (bytes.size() < (size_t{16} << 20)) bytes += "1,\"" + std::string(5000, 'x') + "\"\n";
  MemoryInput input("a.csv", bytes);
  input.options.partitions = 16;
  const std::unique_ptr<InputTable> table = input.open();
  for (size_t partition = 0; partition < 16; ++partition) table->read(partition, 0)->next(1, 1);
  EXPECT_LT(input.storage->bytes_read, 3 * std::ssize(bytes));
}

TEST(ReadParquet, EntersAHugeRowGroupWithoutReadingOrHoldingIt) {
  Random random(2);
  const auto written = random_rows(random, 12'000, false, 4000);
  MemoryInput input("a.parquet", as_parquet(written, 12'000, 512 << 10));
  input.options.partitions = 1;
  const std::unique_ptr<InputTable> table = input.open();
  const int64_t size = table->files()[0].size;

  EXPECT_TRUE(table->read(0, 11'990)->next(100, size)->carried->Equals(*written->Slice(11'990)));
  EXPECT_LT(input.storage->bytes_read, size / 5);

  const auto allocated = [] {
    return arrow::default_memory_pool()->bytes_allocated() +
           arrow::system_memory_pool()->bytes_allocated();
  };
  const int64_t before = allocated();
  const std::unique_ptr<RowSource> source = table->read(0, 0);
  while (const auto rows = source->next(100'000, 256 << 10)) {
    ASSERT_LT(allocated() - before, size / 4);
    ASSERT_LT(rows->carried->num_rows(), 250);
  }
}

TEST(ReadParquet, ReadsARowGroupOnceForPartitionsTakenInTurn) {
  Random random(3);
  const auto written = random_rows(random, 4000, false, 1000);
  MemoryInput input("a.parquet", as_parquet(written, 4000, 512 << 10));
  input.options.partitions = 16;
  const std::unique_ptr<InputTable> table = input.open();
  const int64_t size = table->files()[0].size;
  ASSERT_EQ(table->partition_bytes().size(), 16);

  int64_t done = 0;
  for (size_t partition = 0; partition < 16; ++partition) {
    const std::unique_ptr<RowSource> source = table->read(partition, 0);
    while (const auto rows = source->next(100, size)) {
      ASSERT_TRUE(rows->carried->Equals(*written->Slice(done, rows->carried->num_rows())));
      done += rows->carried->num_rows();
    }
  }
  EXPECT_EQ(done, 4000);
  EXPECT_LT(input.storage->bytes_read, 2 * size);
}

TEST(ReadParquet, ReadsOnlyTheKeptColumns) {
  Random random(3);
  auto rows = random_rows(random, 2000, false, 2000);
  rows = *rows->AddColumn(2, "short", random_rows(random, 2000, false)->column(1));
  MemoryInput input("a.parquet", as_parquet(rows, 2000, 64 << 10));
  input.request().column = "short";
  input.options.partitions = 1;
  input.options.keep = {{"id"}};
  EXPECT_EQ(input.rows().size(), 2000);
  EXPECT_LT(input.storage->bytes_read, std::ssize(input.storage->files.begin()->second) / 5);
}

TEST(DamagedFiles, AreNamed) {
  Random random(4);
  const auto rows = random_rows(random, 500, true);
  std::vector<std::string> ignored;
  const std::string text = random_text_file(random, "", true, ignored);
  for (const auto& [name, bytes] : std::map<std::string, std::string>{
           {"a.parquet", as_parquet(rows, 500, 1000)},
           {"a.arrow", as_ipc(rows, 500, false)},
           {"a.arrows", as_ipc(rows, 500, true)},
           {"a.csv.gz", compressed(text, arrow::Compression::GZIP)},
           {"a.csv.zst", compressed(text, arrow::Compression::ZSTD)}}) {
    MemoryInput cut(name, bytes.substr(0, bytes.size() * 2 / 3));
    EXPECT_THAT([&] { cut.rows(); }, throws<InputError>("/in/" + name));

    // Where the format has no checksum, changed bytes may only change values.
    for (int trial = 0; trial < 40; ++trial) {
      std::string changed = bytes;
      changed[random() % changed.size()] ^= static_cast<char>(1 << random() % 8);
      MemoryInput input(name, changed);
      try {
        const std::unique_ptr<InputTable> table = input.open();
        for (const auto source = table->read(0, 0); source->next(1000, 1 << 20);) continue;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("/in/" + name));
      } catch (const UsageError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("--column"));
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
