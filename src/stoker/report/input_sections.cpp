#include <algorithm>
#include <numeric>
#include <span>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"
#include "stoker/report/chart.h"
#include "stoker/report/sections.h"

namespace stoker::report {
namespace {

constexpr int64_t kMostBars = 64;

/// The range of one bar, over the whole numbers from `first` up to, but not including, `end`.
Chart::Range bar_range(int64_t first, int64_t end) {
  return {static_cast<double>(first), static_cast<double>(end),
          end - first == 1 ? with_commas(first)
                           : fmt::format("{} to {}", with_commas(first), with_commas(end - 1))};
}

}  // namespace

Html partition_section(const std::vector<int64_t>& partition_bytes) {
  const int64_t total = std::accumulate(partition_bytes.begin(), partition_bytes.end(), int64_t{0});
  if (total <= 0) return {};
  const int64_t count = std::ssize(partition_bytes);
  constexpr std::string_view kTitle = "Partition sizes";
  if (count == 1) {
    return section(kTitle, fmt::format("The input is one partition of {}.", format_size(total)),
                   {});
  }

  std::vector<int64_t> sorted = partition_bytes;
  std::ranges::sort(sorted);
  const std::string summary = fmt::format(
      "The whole input is {} in {}. The smallest has {}, the median {} and the largest {}.",
      format_size(total), count_of(count, "partition"), format_size(sorted.front()),
      format_size(sorted[(count - 1) / 2]), format_size(sorted.back()));

  const int64_t per_bar = (count + kMostBars - 1) / kMostBars;
  Chart chart{.kind = Chart::Kind::kBars,
              .description = "Partition sizes, in the input's order. " + summary,
              .x_name = "Partition",
              .x = count_axis(count, AxisEnd::kExact),
              .y = byte_axis(sorted.back()),
              .value_text = [](double bytes) { return format_size(static_cast<int64_t>(bytes)); },
              .series = {{per_bar == 1 ? "Size" : "Largest"}}};
  for (int64_t first = 0; first < count; first += per_bar) {
    const int64_t end = std::min(first + per_bar, count);
    chart.ranges.push_back(bar_range(first, end));
    chart.series.front().values.push_back(
        std::ranges::max(std::span(partition_bytes).subspan(first, end - first)));
  }
  const std::string grouping =
      per_bar == 1 ? "" : fmt::format(" A bar is the largest of {}.", with_commas(per_bar));
  return section(kTitle, summary + grouping, draw(chart));
}

Html length_section(const LengthCounts& lengths, std::string_view noun, bool are_cut) {
  if (lengths.rows() == 0) return {};
  constexpr std::string_view kTitle = "Row lengths";
  const int64_t longest = lengths.longest();
  const std::string_view once_cut = are_cut ? ", once cut" : "";
  if (lengths.bucket_width() == 1 && lengths.rows_between(0, longest) == 0) {
    return section(
        kTitle, fmt::format("Every {} has {}{}.", noun, count_of(longest, "token"), once_cut), {});
  }

  const std::string summary = fmt::format(
      "{} by length in tokens{}. The median has {}, 99% have at most {}, and the longest has {}.",
      count_of(lengths.rows(), noun), once_cut, with_commas(lengths.quantile(0.5)),
      with_commas(lengths.quantile(0.99)), with_commas(longest));
  int64_t width = lengths.bucket_width();
  while (longest / width > kMostBars) width *= 2;
  const int64_t bars = longest / width + 1;

  Chart chart{.kind = Chart::Kind::kBars,
              .description = summary,
              .x_name = "Tokens",
              .x = count_axis(bars * width, AxisEnd::kExact),
              .y = {},
              .value_text = with_commas,
              .series = {{"Rows"}}};
  std::vector<double>& rows = chart.series.front().values;
  for (int64_t first = 0; first <= longest; first += width) {
    chart.ranges.push_back(bar_range(first, first + width));
    rows.push_back(lengths.rows_between(first, first + width));
  }
  chart.y = count_axis(std::ranges::max(rows), AxisEnd::kRounded);
  return section(kTitle, summary, draw(chart));
}

}  // namespace stoker::report
