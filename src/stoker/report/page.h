#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stoker/report/html.h"
#include "stoker/tuning/findings.h"

namespace stoker::report {

/// What the pages of `run`, `doctor` and `tune` have in common, from top to bottom.
struct Page {
  struct Figure {
    std::string name;
    std::string value;
  };

  std::string_view command;
  const JobStats& job;

  std::string headline;
  std::string summary;
  std::vector<Figure> figures = {};
  std::vector<tuning::Remedy> remedies = {};
  std::vector<tuning::Note> notes = {};

  Html sections = {};
};

/// A whole document, which loads nothing and runs no script.
std::string page_html(const Page& page);

/// The style sheet.
Html page_style();

}  // namespace stoker::report
