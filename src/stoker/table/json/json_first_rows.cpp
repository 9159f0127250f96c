#include "stoker/table/json/json_first_rows.h"

#include <algorithm>

#include "stoker/base/strings.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

/// The first rows of a slow pipe are those that arrive this soon after its first object.
constexpr double kPipeSampleSeconds = 0.5;

/// What is read of a pipe before the job starts stays in memory.
constexpr int64_t kMostPipeSampleBytes = 2 * kMaxRowBytes;

constexpr int64_t kWrapperProbeBytes = int64_t{8} << 20;

}  // namespace

JsonFirstRows::JsonFirstRows(const TextFile& file)
    : file_(file), cursor_(file.open_cursor()), scanner_(file.begin(cursor_)) {}

const JsonPageScanner* JsonFirstRows::pages() const {
  return dynamic_cast<const JsonPageScanner*>(scanner_.get());
}

std::optional<Record> JsonFirstRows::next() {
  const bool is_pipe = file_.context().pipe != nullptr;
  while (!is_pipe || cursor_.place().offset < kMostPipeSampleBytes) {
    const bool hurried = is_pipe && since_first_object_;
    if (hurried && since_first_object_->seconds() > kPipeSampleSeconds && cursor_.is_drained()) {
      return std::nullopt;
    }
    line_ = cursor_.place().line;
    const auto record = cursor_.next(*scanner_, hurried ? kPipeTimeout : RecordCursor::kForever);
    if (!record) {
      const auto has_objects = [](const auto& array) { return array.objects > 0; };
      if (pages() && !pages()->has_found_path() &&
          std::ranges::any_of(pages()->arrays(), has_objects)) {
        refuse_path();
      }
      return std::nullopt;
    }
    if (!record->is_row) continue;
    if (!since_first_object_ && record->content.find('{') != std::string_view::npos) {
      since_first_object_.emplace();
    }
    return record;
  }
  if (since_first_object_) return std::nullopt;
  throw InputError("the first {} MiB of {} hold no rows{}; give it as a file",
                   kMostPipeSampleBytes >> 20, file_.file().path,
                   pages() ? " at --rows-at, and " + list_json_arrays(pages()->arrays()) : "");
}

void JsonFirstRows::refuse_path() const {
  throw UsageError("--rows-at \"{}\" is not in {}; {}{}", *file_.context().options.rows_at,
                   file_.file().path, list_json_arrays(pages()->arrays()),
                   pages()->arrays().empty() ? "; plain rows need no such flag" : "");
}

std::optional<JsonWrapper> find_json_wrapper(const TextFile& file) {
  if (file.context().options.rows_at) return std::nullopt;
  JsonPageScanner pages(std::nullopt, {});
  bool spans_lines = false;
  try {
    RecordCursor cursor = file.open_cursor();
    std::optional<int64_t> first_line;
    while (pages.finished_pages() == 0 && cursor.place().offset < kWrapperProbeBytes) {
      const std::optional<Record> token = cursor.next(pages, kPipeTimeout);
      if (!token) return std::nullopt;
      if (!first_line && token->content == "{") first_line = cursor.place().line;
      spans_lines = first_line && cursor.place().line > *first_line;
    }
  } catch (const InputError&) {
    return std::nullopt;
  }

  const auto& arrays = pages.arrays();
  const auto rank = [](const auto& array) { return array.is_nested ? 0 : array.objects; };
  const auto largest = std::ranges::max_element(arrays, {}, rank);
  if (largest == arrays.end() || rank(*largest) == 0) return std::nullopt;
  return JsonWrapper{fmt::format("if the rows are in its array \"{0}\", give --rows-at {0}{1}",
                                 printable(largest->path),
                                 arrays.size() > 1 ? "; " + list_json_arrays(arrays) : ""),
                     spans_lines};
}

void erase_held_paths(simdjson::dom::object row, std::set<std::string>& paths,
                      const std::string& prefix) {
  for (const auto [key, value] : row) {
    if (paths.empty()) return;
    const std::string path = prefix + fold_name(key);
    paths.erase(path);
    if (value.is_object()) erase_held_paths(value.get_object().value_unsafe(), paths, path + ".");
  }
}

}  // namespace stoker
