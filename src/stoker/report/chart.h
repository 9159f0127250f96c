#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/report/axis.h"
#include "stoker/report/html.h"

namespace stoker::report {

/// Values over neighbouring ranges of the x axis.
struct Chart {
  enum class Kind {
    kLines,  ///< A stepped line for each series; a lone one is shaded below.
    kStack,  ///< Areas, each on top of the one before.
    kBars,   ///< Of one series.
  };
  struct Range {
    double begin = 0;
    double end = 0;
    std::string name;
  };
  struct Series {
    std::string name;
    size_t colour = 0;                ///< See `colour_class`.
    std::vector<double> values = {};  ///< One for each range.
  };

  Kind kind = Kind::kLines;
  std::string description;  ///< For those who cannot see it.
  std::string x_name;
  Axis x;
  Axis y;
  std::function<std::string(double)> value_text;
  std::vector<Range> ranges = {};
  std::vector<Series> series = {};
};

/// The class that gives an element one of the style sheet's six colours. Beyond those, they repeat
/// with dashed lines.
std::string colour_class(size_t colour);

/// The image, with a legend for several series, and its values in a table that can be opened. It
/// stretches to any width, while its text keeps its size. There must be a range and a series.
Html draw(const Chart& chart);

}  // namespace stoker::report
