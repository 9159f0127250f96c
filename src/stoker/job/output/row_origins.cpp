#include "stoker/job/output/row_origins.h"

#include <algorithm>
#include <numeric>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/job/output/digest.h"
#include "stoker/pipeline/value_hasher.h"
#include "stoker/predictor/image_input.h"
#include "stoker/task/image_task.h"
#include "stoker/task/text_column.h"

namespace stoker {
namespace {

/// Less the name of a list's items, which each file format chooses for itself.
std::string type_in_key(const arrow::DataType& type) {
  if (type.num_fields() == 0) return type.ToString();
  std::string text = type.name() + "<";
  for (const auto& field : type.fields()) {
    text += fmt::format("{}: {},", type.id() == arrow::Type::STRUCT ? field->name() : "",
                        type_in_key(*field->type()));
  }
  return text + ">";
}

}  // namespace

std::string stamp_image(const std::string& path, Storage& storage) {
  try {
    storage.open(path);
    const FileStamp stamp = storage.find(path).value_or(FileEntry()).stamp;
    return fmt::format("{} {}", stamp.size, stamp.modified_ns);
  } catch (const InputError&) {
    return "";
  }
}

void RowOrigins::append(RowOrigins more) {
  for (Retry& retry : more.retries) retries.emplace_back(std::move(retry)).row += rows();
  files.insert(files.end(), more.files.begin(), more.files.end());
  keys.resize(more.keys.size());
  for (size_t model = 0; model < keys.size(); ++model)
    keys[model].insert(keys[model].end(), more.keys[model].begin(), more.keys[model].end());
}

void RowOrigins::settle(std::vector<ModelFailure> failures) {
  const auto place = [](const auto& each) { return std::pair(each.row, each.model); };
  std::ranges::sort(retries, {}, place);
  std::vector<Retry> more;
  for (ModelFailure& failure : failures) {
    keys[failure.model][failure.row] = {};
    const auto image = std::ranges::equal_range(retries, place(failure), {}, place);
    Retry retry{failure.row, failure.model, std::move(failure.reason)};
    if (failure.may_pass) {
      more.push_back(std::move(retry));
    } else if (!image.empty()) {
      image.front().reason = std::move(retry.reason);
    }
  }
  std::erase_if(retries, [](const Retry& retry) { return retry.reason.empty(); });
  std::ranges::move(more, std::back_inserter(retries));
  std::ranges::sort(retries, {}, place);
}

InputHasher::InputHasher(JobDefinition job, const std::string& salt) : job_(std::move(job)) {
  XXH3_generateSecret(secret_.data(), sizeof secret_, salt.data(), salt.size());
}

bool InputHasher::add_image(const std::string& path, KeyChain& chain, Retry& retry) const {
  if (is_url(path)) {
    // A column's URLs are never fetched, and a listed object is not fetched a second time.
    if (!job_.input.lists_images()) return false;
    const FileStamp stamp = job_.input_storage->stamp_of(path);
    chain.add_bytes(fmt::format("{} {} {}", path, stamp.size, stamp.modified_ns));
    return true;
  }
  throw_if_thread_cancelled();
  retry.image = path;
  try {
    retry.image_stamp = stamp_image(path, *image_storage_);
    const auto file = image_storage_->open(path);
    const int64_t size = unwrap<InputError>(file->GetSize(), path);
    if (size > kMaxImageBytes) return false;
    chain.add_bytes(std::string_view(*unwrap<InputError>(file->ReadAt(0, size, false), path)));
    return true;
  } catch (const InputError&) {
    retry.image_stamp.clear();
    return false;
  }
}

void InputHasher::add_keys(size_t model, const RequestedColumns& input, RowOrigins& origins) const {
  // The same bytes are another value in another type, but text is text in any layout.
  KeyChain start(secret_);
  for (const auto& column : input.columns) {
    if (!holds_text(*column->type())) start.add_bytes(type_in_key(*column->type()));
  }
  const bool takes_images = job_.models[model].model.image.has_value();
  origins.keys.resize(job_.models.size());
  std::vector<InputKey>& keys = origins.keys[model];
  keys.assign(input.columns.front()->length(), {});
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    if (std::ranges::all_of(input.columns, [&](const auto& each) { return each->IsNull(row); }))
      continue;
    ValueHasher<KeyChain> hasher{start};
    bool is_hashed = true;
    const std::vector<std::string> images = takes_images
                                                ? image_paths(input.columns.front()->Slice(row, 1))
                                                : std::vector<std::string>();
    if (images.empty()) {
      for (const auto& column : input.columns) is_hashed = is_hashed && hasher.add(*column, row);
    } else {
      Retry retry{.row = row, .model = model};
      hasher.chain.add_number(-2);  // A file's bytes are not the same as a path that has them.
      is_hashed = add_image(as_local_path(images.front()), hasher.chain, retry);
      if (!retry.image.empty()) origins.retries.push_back(std::move(retry));
    }
    if (!is_hashed) continue;
    const auto [low, high] = hasher.chain.key();
    keys[row] = {static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
                 static_cast<uint32_t>(high)};
  }
  for (const RowError& error : input.errors) keys[error.row] = {};
}

class HashedInput::Source final : public TracedSource {
 public:
  Source(const HashedInput& input, std::unique_ptr<RowSource> rows)
      : input_(input), rows_(std::move(rows)) {}

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    return rows_->next(max_rows, max_bytes);
  }

  RowOrigins trace(InputRows& rows) override {
    RowOrigins origins{.files = std::vector(rows.carried->num_rows(), static_cast<int>(rows.file))};
    if (input_.input_.lists_images())
      std::iota(origins.files.begin(), origins.files.end(), origins.files.front());
    for (size_t model = 0; model < rows.inputs.size(); ++model) {
      input_.hasher_.add_keys(model, rows.inputs[model], origins);
      for (const RowError& error : rows.errors) origins.keys[model][error.row] = {};
    }
    return origins;
  }

 private:
  const HashedInput& input_;
  std::unique_ptr<RowSource> rows_;
};

std::unique_ptr<TracedSource> HashedInput::read(size_t partition, int64_t skip_rows) const {
  return std::make_unique<Source>(*this, input_.read(partition, skip_rows));
}

}  // namespace stoker
