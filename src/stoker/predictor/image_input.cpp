#include "stoker/predictor/image_input.h"

#include <arrow/array/builder_binary.h>
#include <arrow/io/interfaces.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/sizes.h"
#include "stoker/options/value_types.h"
#include "stoker/table/storage/storage.h"
#include "stoker/task/image_task.h"

namespace stoker {
namespace {

std::shared_ptr<arrow::Buffer> read_whole_image(Storage& storage, const std::string& path) {
  const auto file = storage.open(path);
  const int64_t size = unwrap<InputError>(file->GetSize(), path);
  if (size > kMaxImageBytes) {
    throw BadImage("the file has {}, more than the limit of {}", format_size(size),
                   format_size(kMaxImageBytes));
  }
  return unwrap<InputError>(file->ReadAt(0, size, false), path);
}

std::shared_ptr<arrow::Buffer> read_local_image(Storage& storage, const std::string& path) {
  if (is_url(path) || path.starts_with("data:")) {
    throw BadImage("URLs in a column are not fetched; give local paths, or the bytes");
  }
  if (path.find('\0') != std::string::npos) throw BadImage("the path has a null character");
  try {
    return read_whole_image(storage, path);
  } catch (const InputError& error) {
    // The row's error begins with the path already. Advice on --input does not apply.
    std::string_view reason = error.what();
    const std::string subject = path + ": ";
    if (const size_t at = reason.find(subject); at != std::string_view::npos) {
      reason.remove_prefix(at + subject.size());
    }
    throw BadImage("{}", reason.substr(0, reason.find(';')));
  }
}

}  // namespace

std::shared_ptr<const Task> reading_images(std::shared_ptr<const Task> task, const Model& model,
                                           const TaskOptions& options,
                                           InstructionSet instruction_set, bool are_listed) {
  if (!model.image) return task;

  DecodeOptions decoding{.max_pixels = options.max_pixels.value_or(kDefaultMaxPixels),
                         .instruction_set = instruction_set};
  if (options.background) decoding.background = values::parse_colour(*options.background);
  // A store that fails to answer ends the job, which can be resumed: the image is not at fault.
  const auto read = [storage = make_storage(), are_listed](const auto& path) {
    return are_listed && is_url(path) ? read_whole_image(*storage, path)
                                      : read_local_image(*storage, as_local_path(path));
  };
  return with_image_input(std::move(task), model, decoding, read);
}

std::shared_ptr<arrow::Array> sample_images() {
  constexpr std::string_view kGrayPixelPng =
      "89504E470D0A1A0A0000000D49484452000000010000000108000000003A7E9B550000"
      "000A49444154789C636800000082008177CD72B60000000049454E44AE426082";
  std::string content;
  for (size_t at = 0; at < kGrayPixelPng.size(); at += 2) {
    content += static_cast<char>(std::stoi(std::string(kGrayPixelPng.substr(at, 2)), nullptr, 16));
  }
  arrow::BinaryBuilder images;
  check(images.AppendValues({content, content}), "sample images");
  return unwrap(images.Finish(), "sample images");
}

}  // namespace stoker
