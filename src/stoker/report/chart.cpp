#include "stoker/report/chart.h"

#include <algorithm>

#include <fmt/core.h>

namespace stoker::report {
namespace {

constexpr size_t kChartColours = 6;

/// Of a bar's range, on each side.
constexpr double kBarMargin = 0.08;

// Shapes are drawn on a square of 100 by 100 that is stretched over the plot, with y going down.

double depth_at(const Chart& chart, double value) { return 100 - chart.y.percent_at(value); }

/// A path that steps through the values from left to right.
std::string stepped_path(const Chart& chart, const std::vector<double>& values) {
  std::string path = fmt::format("M{:.2f} ", chart.x.percent_at(chart.ranges.front().begin));
  for (size_t i = 0; i < values.size(); ++i) {
    path += fmt::format("{}{:.2f}H{:.2f}", i > 0 ? "V" : "", depth_at(chart, values[i]),
                        chart.x.percent_at(chart.ranges[i].end));
  }
  return path;
}

Html area_below(const Chart& chart, const std::vector<double>& values, std::string_view style,
                size_t colour) {
  return Html::of(R"(<path class="{} {}" d="{}V100H{:.2f}Z"/>)", style, colour_class(colour),
                  stepped_path(chart, values), chart.x.percent_at(chart.ranges.front().begin));
}

Html line_shapes(const Chart& chart) {
  Html shapes;
  for (const Chart::Series& series : chart.series) {
    if (chart.series.size() == 1)
      shapes += area_below(chart, series.values, "shade", series.colour);
    shapes += Html::of(R"(<path class="line {}" d="{}"/>)", colour_class(series.colour),
                       stepped_path(chart, series.values));
  }
  return shapes;
}

Html stacked_shapes(const Chart& chart) {
  Html shapes;
  std::vector<double> tops(chart.ranges.size());
  for (const Chart::Series& series : chart.series) {
    for (size_t i = 0; i < tops.size(); ++i) tops[i] += series.values[i];
    // Each area reaches the axis, and lies behind those before it.
    shapes = Html::of("{}{}", area_below(chart, tops, "solid", series.colour), shapes);
  }
  return shapes;
}

Html bar_shapes(const Chart& chart) {
  const Chart::Series& series = chart.series.front();
  std::string path;
  for (size_t i = 0; i < chart.ranges.size(); ++i) {
    if (series.values[i] <= 0) continue;
    const Chart::Range& range = chart.ranges[i];
    const double margin = kBarMargin * (range.end - range.begin);
    // The rare long row and the tiny partition are what one looks for, so each bar stays visible.
    const double top = std::min(depth_at(chart, series.values[i]), 99.0);
    path += fmt::format("M{:.2f} 100V{:.2f}H{:.2f}V100Z", chart.x.percent_at(range.begin + margin),
                        top, chart.x.percent_at(range.end - margin));
  }
  return Html::of(R"(<path class="solid {}" d="{}"/>)", colour_class(series.colour), path);
}

Html shapes_of(const Chart& chart) {
  if (chart.kind == Chart::Kind::kLines) return line_shapes(chart);
  return chart.kind == Chart::Kind::kStack ? stacked_shapes(chart) : bar_shapes(chart);
}

/// Unseen columns that show a range's values under the pointer.
Html hover_columns(const Chart& chart) {
  Html columns;
  for (size_t i = 0; i < chart.ranges.size(); ++i) {
    const Chart::Range& range = chart.ranges[i];
    Html values;
    for (const Chart::Series& series : chart.series) {
      values += Html::of("\n{}: {}", series.name, chart.value_text(series.values[i]));
    }
    columns += Html::of(
        R"(<rect class="hover" x="{:.2f}" width="{:.2f}" height="100"><title>{}: {}{}</title></rect>)",
        chart.x.percent_at(range.begin), chart.x.percent_at(range.end - range.begin), chart.x_name,
        range.name, values);
  }
  return columns;
}

Html axis_marks(const Chart& chart) {
  Html marks;
  for (const Axis::Tick& tick : chart.y.ticks) {
    marks += Html::of(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                      R"(<text class="y" x="-8" y="{0:.2f}%" dy="4">{1}</text>)",
                      depth_at(chart, tick.value), tick.label);
  }
  for (const Axis::Tick& tick : chart.x.ticks) {
    marks += Html::of(R"(<text class="x" x="{:.2f}%" y="100%" dy="18">{}</text>)",
                      chart.x.percent_at(tick.value), tick.label);
  }
  return marks;
}

Html legend_of(const Chart& chart) {
  if (chart.series.size() == 1) return {};
  Html entries;
  for (const Chart::Series& series : chart.series) {
    entries += Html::of(R"(<li><span class="key {}"></span>{}</li>)", colour_class(series.colour),
                        series.name);
  }
  return Html::of(R"(<ul class="legend">{}</ul>)", entries);
}

Html table_of(const Chart& chart) {
  Html names;
  for (const Chart::Series& series : chart.series) {
    names += Html::of(R"(<th scope="col">{}</th>)", series.name);
  }
  Html rows;
  for (size_t i = 0; i < chart.ranges.size(); ++i) {
    Html cells;
    for (const Chart::Series& series : chart.series) {
      cells += Html::of("<td>{}</td>", chart.value_text(series.values[i]));
    }
    rows += Html::of("<tr><th scope=\"row\">{}</th>{}</tr>\n", chart.ranges[i].name, cells);
  }
  return Html::of(R"(<details><summary>As a table</summary><div class="scroll" tabindex="0">)"
                  R"(<table><thead><tr><th scope="col">{}</th>{}</tr></thead>)"
                  R"(<tbody>{}</tbody></table></div></details>)",
                  chart.x_name, names, rows);
}

}  // namespace

std::string colour_class(size_t colour) {
  return fmt::format("c{}{}", colour % kChartColours, colour < kChartColours ? "" : " dashed");
}

Html draw(const Chart& chart) {
  return Html::of(R"(<figure>{}<div class="plot"><svg role="img" aria-label="{}">{})"
                  R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}{}</svg>)"
                  "</svg></div>\n{}</figure>\n",
                  legend_of(chart), chart.description, axis_marks(chart), shapes_of(chart),
                  hover_columns(chart), table_of(chart));
}

}  // namespace stoker::report
