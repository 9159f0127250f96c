#include "stoker/table/spill_file.h"

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_util.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/descriptor.h"

namespace stoker {
namespace {

/// An array whose buffers are in the file. Unlike Arrow's IPC format, this keeps every type as it
/// is, and needs no parsing.
struct SpilledArray {
  struct Range {
    int64_t offset = -1;  ///< From the start of the batch; -1 for a buffer that is absent.
    int64_t size = 0;
  };

  std::shared_ptr<arrow::DataType> type;
  int64_t length = 0;
  int64_t null_count = 0;
  int64_t offset = 0;
  std::vector<Range> buffers = {};
  std::vector<SpilledArray> children = {};  ///< Or the dictionary.

  std::shared_ptr<arrow::ArrayData> in(const std::shared_ptr<arrow::Buffer>& batch) const {
    auto data = std::make_shared<arrow::ArrayData>(type, length, null_count, offset);
    for (const Range& range : buffers) {
      data->buffers.push_back(
          range.offset < 0 ? nullptr : arrow::SliceBuffer(batch, range.offset, range.size));
    }
    for (const SpilledArray& child : children) data->child_data.push_back(child.in(batch));
    if (type->storage_id() == arrow::Type::DICTIONARY) {
      data->dictionary = std::exchange(data->child_data, {}).front();
    }
    return data;
  }
};

struct SpilledBatch {
  int64_t start = 0;  ///< A multiple of the page size.
  int64_t size = 0;
  int64_t rows = 0;
  std::vector<SpilledArray> columns = {};

  /// Shared while it is in use, as a process can have only so many mappings.
  std::weak_ptr<arrow::Buffer> mapping = {};
};

class MappedBuffer final : public arrow::Buffer {
 public:
  using Buffer::Buffer;
  ~MappedBuffer() override { munmap(const_cast<uint8_t*>(data_), size_); }
};

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

struct SpillFile::State {
  std::shared_ptr<arrow::Schema> schema;
  std::string folder = temporary_folder();
  Descriptor file;
  std::vector<SpilledBatch> batches;
  std::shared_ptr<arrow::Buffer> last_mapping;

  [[noreturn]] void fail() const {
    throw OutputError("cannot keep rows in a temporary file in {}: {}; TMPDIR names the folder",
                      folder, system_reason());
  }

  void create() {
    std::string path = folder + "/stoker-XXXXXX";
    const int number = mkostemp(path.data(), O_CLOEXEC);
    if (number < 0) fail();
    file = Descriptor(number);
    unlink(path.c_str());
  }

  SpilledArray::Range append(const arrow::Buffer& buffer, SpilledBatch& batch) const {
    const int64_t offset = batch.size;
    for (int64_t done = 0; done < buffer.size();) {
      const ssize_t count = pwrite(file.number(), buffer.data() + done, buffer.size() - done,
                                   batch.start + offset + done);
      if (count < 0 && errno != EINTR) fail();
      if (count > 0) done += count;
    }
    batch.size += arrow::bit_util::RoundUpToMultipleOf64(buffer.size());
    return {offset, buffer.size()};
  }

  SpilledArray append(const arrow::ArrayData& data, SpilledBatch& batch) const {
    SpilledArray array{data.type, data.length, data.GetNullCount(), data.offset};
    for (const auto& buffer : data.buffers) {
      array.buffers.push_back(buffer ? append(*buffer, batch) : SpilledArray::Range{});
    }
    for (const auto& child : data.child_data) array.children.push_back(append(*child, batch));
    if (data.dictionary) array.children.push_back(append(*data.dictionary, batch));
    return array;
  }

  std::shared_ptr<arrow::Buffer> map(const SpilledBatch& batch) const {
    const int64_t size = batch.size + 1;  // No mapping can be empty.
    void* bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), batch.start);
    if (bytes == MAP_FAILED) fail();
    return std::make_shared<MappedBuffer>(static_cast<const uint8_t*>(bytes), size);
  }
};

SpillFile::SpillFile(std::shared_ptr<arrow::Schema> schema) : state_(std::make_unique<State>()) {
  state_->schema = std::move(schema);
}

SpillFile::~SpillFile() = default;

size_t SpillFile::put(const arrow::RecordBatch& rows) {
  if (!state_->file) state_->create();
  SpilledBatch batch{.rows = rows.num_rows()};
  if (!state_->batches.empty()) {
    const SpilledBatch& last = state_->batches.back();
    batch.start = arrow::bit_util::RoundUp(last.start + last.size, sysconf(_SC_PAGESIZE));
  }
  for (const auto& column : rows.columns()) {
    // The copy of a slice leaves out the rows around it.
    const auto copy = unwrap<OutputError>(arrow::Concatenate({column}), "keeping rows in TMPDIR");
    batch.columns.push_back(state_->append(*copy->data(), batch));
  }
  state_->batches.push_back(std::move(batch));
  return state_->batches.size() - 1;
}

std::shared_ptr<arrow::RecordBatch> SpillFile::get(size_t number) {
  SpilledBatch& batch = state_->batches.at(number);
  std::shared_ptr<arrow::Buffer> mapping = batch.mapping.lock();
  if (!mapping) mapping = state_->map(batch);
  batch.mapping = state_->last_mapping = mapping;

  arrow::ArrayDataVector columns;
  for (const SpilledArray& column : batch.columns) columns.push_back(column.in(mapping));
  return arrow::RecordBatch::Make(state_->schema, batch.rows, std::move(columns));
}

}  // namespace stoker
