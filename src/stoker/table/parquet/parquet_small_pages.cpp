#include "stoker/table/parquet/parquet_small_pages.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <arrow/buffer.h>
#include <parquet/column_writer.h>
#include <parquet/encoding.h>
#include <parquet/exception.h>

namespace stoker {
namespace {

constexpr size_t kSmallPageBytes = size_t{1} << 20;

/// A few hundred rows that refer to a dictionary's entry of this size make a large page.
constexpr uint32_t kLongEntryBytes = 32 << 10;

bool refers_to_dictionary(const parquet::DataPage& page) {
  return page.encoding() == parquet::Encoding::RLE_DICTIONARY ||
         page.encoding() == parquet::Encoding::PLAIN_DICTIONARY;
}

void require_whole_page(bool is_whole) {
  if (!is_whole) throw parquet::ParquetException("a page has fewer values than its header says");
}

/// A data page's levels, and the bytes of its values after them.
struct PageLevels {
  PageLevels(const parquet::DataPage& page, const parquet::ColumnDescriptor& column)
      : values(page.data(), page.size()) {
    const auto take = [&](parquet::LevelDecoder& levels, int16_t max_level, bool is_repetition) {
      if (page.type() == parquet::PageType::DATA_PAGE_V2) {
        const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
        const int32_t bytes =
            is_repetition ? v2.repetition_levels_byte_length() : v2.definition_levels_byte_length();
        if (max_level > 0) levels.SetDataV2(bytes, max_level, page.num_values(), values.data());
        values = values.subspan(bytes);
      } else if (max_level > 0) {
        const auto& v1 = static_cast<const parquet::DataPageV1&>(page);
        values = values.subspan(levels.SetData(
            is_repetition ? v1.repetition_level_encoding() : v1.definition_level_encoding(),
            max_level, page.num_values(), values.data(), static_cast<int32_t>(values.size())));
      }
    };
    take(repetition, column.max_repetition_level(), true);
    take(definition, column.max_definition_level(), false);
  }

  parquet::LevelDecoder repetition;
  parquet::LevelDecoder definition;
  std::span<const uint8_t> values;
};

/// The entries of a dictionary of byte arrays, as views of its page.
std::vector<parquet::ByteArray> dictionary_entries(const parquet::DictionaryPage& page) {
  require_whole_page(page.num_values() >= 0 && page.num_values() <= page.size() / 4);
  std::vector<parquet::ByteArray> entries(page.num_values());
  const auto decoder = parquet::MakeTypedDecoder<parquet::ByteArrayType>(parquet::Encoding::PLAIN);
  decoder->SetData(page.num_values(), page.data(), page.size());
  require_whole_page(decoder->Decode(entries.data(), page.num_values()) == page.num_values());
  return entries;
}

/// Cuts one data page of byte arrays into small, plain ones.
class PageSplitter {
 public:
  /// The arguments must outlive this. `entries` is used only if the page refers to a dictionary.
  PageSplitter(const parquet::DataPage& page, const parquet::ColumnDescriptor& column,
               const std::vector<parquet::ByteArray>& entries)
      : column_(column), entries_(entries), levels_(page, column), left_(page.num_values()) {
    const auto size = static_cast<int>(levels_.values.size());
    if (refers_to_dictionary(page)) {
      indices_ = parquet::MakeDictDecoder<parquet::ByteArrayType>(&column);
      indices_->SetData(left_, levels_.values.data(), size);
    } else {
      values_ = parquet::MakeTypedDecoder<parquet::ByteArrayType>(page.encoding(), &column);
      values_->SetData(left_, levels_.values.data(), size);
    }
  }

  bool is_done() const { return left_ <= 0; }

  /// The page's bytes last until the next call.
  std::shared_ptr<parquet::DataPage> next() {
    std::vector<int16_t> repetition;
    std::vector<int16_t> definition;
    bytes_.clear();
    for (; !is_done() && bytes_.size() + definition.size() < kSmallPageBytes; --left_) {
      repetition.push_back(next_level(levels_.repetition, column_.max_repetition_level()));
      definition.push_back(next_level(levels_.definition, column_.max_definition_level()));
      if (definition.back() < column_.max_definition_level()) continue;
      const parquet::ByteArray value = next_value();
      bytes_.append(reinterpret_cast<const char*>(&value.len), sizeof value.len);
      bytes_.append(std::string_view(value));
    }
    bytes_.insert(0, encoded(repetition, column_.max_repetition_level()) +
                         encoded(definition, column_.max_definition_level()));
    return std::make_shared<parquet::DataPageV1>(std::make_shared<arrow::Buffer>(bytes_),
                                                 static_cast<int32_t>(definition.size()),
                                                 parquet::Encoding::PLAIN, parquet::Encoding::RLE,
                                                 parquet::Encoding::RLE, std::ssize(bytes_));
  }

 private:
  static int16_t next_level(parquet::LevelDecoder& levels, int16_t max_level) {
    int16_t level = 0;
    require_whole_page(max_level == 0 || levels.Decode(1, &level) == 1);
    return level;
  }

  /// Levels as a page of the first version has them: after their length in bytes.
  static std::string encoded(const std::vector<int16_t>& levels, int16_t max_level) {
    if (max_level == 0) return {};
    const auto count = static_cast<int>(levels.size());
    const int room = parquet::LevelEncoder::MaxBufferSize(parquet::Encoding::RLE, max_level, count);
    std::string runs(room, '\0');
    parquet::LevelEncoder encoder;
    encoder.Init(parquet::Encoding::RLE, max_level, count, reinterpret_cast<uint8_t*>(runs.data()),
                 room);
    encoder.Encode(count, levels.data());
    const int32_t length = encoder.len();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length)
        .append(runs, 0, length);
  }

  parquet::ByteArray next_value() {
    if (indices_) {
      int32_t index = 0;
      require_whole_page(indices_->DecodeIndices(1, &index) == 1);
      if (index >= 0 && index < std::ssize(entries_)) return entries_[index];
      throw parquet::ParquetException("a page refers to an entry that its dictionary lacks");
    }
    parquet::ByteArray value;
    require_whole_page(values_->Decode(&value, 1) == 1);
    return value;
  }

  const parquet::ColumnDescriptor& column_;
  const std::vector<parquet::ByteArray>& entries_;
  PageLevels levels_;
  int32_t left_;
  std::unique_ptr<parquet::DictDecoder<parquet::ByteArrayType>> indices_;
  std::unique_ptr<parquet::TypedDecoder<parquet::ByteArrayType>> values_;
  std::string bytes_;
};

class SmallPages final : public parquet::PageReader {
 public:
  SmallPages(const ChunkSource& source, int64_t skip_rows, int64_t& skipped_rows,
             int64_t& loaded_rows)
      : source_(source),
        column_(*source.column),
        pages_(source, [this] { drop_dictionary(); }),
        loaded_rows_(loaded_rows) {
    if (skip_rows > 0) pages_.skip(skip_rows, skipped_rows);
  }

  std::shared_ptr<parquet::Page> NextPage() override {
    while (!splitter_ || splitter_->is_done()) {
      splitter_.reset();
      std::shared_ptr<parquet::Page> page = pages_.next();
      if (!page) return nullptr;
      if (page->type() == parquet::PageType::DICTIONARY_PAGE) {
        if (!keep_if_long(static_cast<const parquet::DictionaryPage&>(*page), pages_)) return page;
      } else if (auto data = std::static_pointer_cast<parquet::DataPage>(page); !cut(*data)) {
        return counted(std::move(data));
      }
    }
    return counted(splitter_->next());
  }

  void set_max_page_header_size(uint32_t) override {}

 private:
  bool holds_byte_arrays() const { return column_.physical_type() == parquet::Type::BYTE_ARRAY; }

  /// Returns whether the dictionary is kept here, and from Arrow.
  bool keep_if_long(const parquet::DictionaryPage& page, ChunkPages& from) {
    if (!holds_byte_arrays() || page.size() < int64_t{kLongEntryBytes}) return false;
    std::vector<parquet::ByteArray> entries = dictionary_entries(page);
    const auto is_long = [](parquet::ByteArray entry) { return entry.len >= kLongEntryBytes; };
    if (page.size() < kLargePageBytes && std::ranges::none_of(entries, is_long)) return false;
    entries_ = std::move(entries);
    dictionary_ = from.keep_page();
    has_long_dictionary_ = true;
    return true;
  }

  /// Writers turn from a dictionary to plain pages for good, so it need not be held beside those.
  /// The format does let them turn back, and then it is read again.
  void drop_dictionary() {
    dictionary_.reset();
    entries_ = {};
  }

  /// Returns whether the page needs cutting, and then begins that.
  bool cut(const parquet::DataPage& page) {
    if (!refers_to_dictionary(page)) {
      drop_dictionary();
      // Values that share their beginnings can take any room, however small the page is.
      const bool is_large =
          page.size() >= kLargePageBytes || page.encoding() == parquet::Encoding::DELTA_BYTE_ARRAY;
      if (!holds_byte_arrays() || !is_large) return false;
    } else if (!has_long_dictionary_) {
      return false;
    } else if (!dictionary_) {
      ChunkPages again(source_);
      const std::shared_ptr<parquet::Page> first = again.next();
      require_whole_page(first && first->type() == parquet::PageType::DICTIONARY_PAGE);
      keep_if_long(static_cast<const parquet::DictionaryPage&>(*first), again);
    }
    splitter_.emplace(page, column_, entries_);
    return true;
  }

  std::shared_ptr<parquet::Page> counted(std::shared_ptr<parquet::DataPage> page) {
    loaded_rows_ +=
        column_.max_repetition_level() == 0
            ? page->num_values()
            : PageLevels(*page, column_).repetition.CountUpTo(0, page->num_values()).matching_count;
    return page;
  }

  const ChunkSource source_;
  const parquet::ColumnDescriptor& column_;
  ChunkPages pages_;
  int64_t& loaded_rows_;

  bool has_long_dictionary_ = false;
  std::shared_ptr<arrow::Buffer> dictionary_;  ///< The memory of `entries_`.
  std::vector<parquet::ByteArray> entries_;
  std::optional<PageSplitter> splitter_;
};

}  // namespace

std::unique_ptr<parquet::PageReader> open_small_pages(const ChunkSource& source, int64_t skip_rows,
                                                      int64_t& skipped_rows, int64_t& loaded_rows) {
  return std::make_unique<SmallPages>(source, skip_rows, skipped_rows, loaded_rows);
}

}  // namespace stoker
