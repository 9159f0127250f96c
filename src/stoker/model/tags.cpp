#include "stoker/model/tags.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string_view>

namespace stoker {
namespace {

enum class MarkPlace { kBefore, kAfter, kAlone };

struct MarkedLabel {
  char mark;  ///< In upper case.
  std::string kind;
};

std::optional<MarkedLabel> split_mark(const std::string& label, MarkPlace place) {
  const auto marked = [](unsigned char letter, std::string kind) -> std::optional<MarkedLabel> {
    const auto mark = static_cast<char>(std::toupper(letter));
    if (std::string_view("BIMELSUW").find(mark) == std::string_view::npos) return std::nullopt;
    return MarkedLabel{mark, std::move(kind)};
  };
  if (place == MarkPlace::kAlone) {
    return label.size() == 1 ? marked(label.front(), "ENTITY") : std::nullopt;
  }
  if (label.size() < 3) return std::nullopt;
  const bool is_before = place == MarkPlace::kBefore;
  const char separator = label[is_before ? 1 : label.size() - 2];
  if (std::string_view("-_.:").find(separator) == std::string_view::npos) return std::nullopt;
  return marked(is_before ? label.front() : label.back(),
                label.substr(is_before ? 2 : 0, label.size() - 2));
}

bool is_outside_label(std::string_view label) { return label == "O" || label == "o"; }

bool has_usual_mark(std::string_view label) {
  return label.starts_with("B-") || label.starts_with("I-");
}

/// "B-" and "I-" are always marks. Any other form must fit half of the labels, with the marks that
/// a scheme has: "M" and "F", or "VITAMIN_B" and "VITAMIN_E", are kinds.
std::optional<MarkPlace> find_mark_place(const std::vector<std::string>& labels) {
  if (std::ranges::any_of(labels, has_usual_mark)) return MarkPlace::kBefore;
  const auto named = std::ssize(labels) - std::ranges::count_if(labels, is_outside_label);
  for (const MarkPlace place : {MarkPlace::kBefore, MarkPlace::kAfter, MarkPlace::kAlone}) {
    std::string marks;
    for (const std::string& label : labels) {
      if (const auto marked = split_mark(label, place)) marks += marked->mark;
    }
    const auto has = [&](char mark) { return marks.find(mark) != std::string::npos; };
    const bool is_before = place == MarkPlace::kBefore;
    const bool is_scheme =
        has('I') ||
        (has('B') && (is_before || has('M') || (has('E') && has('S')) || (has('L') && has('U')))) ||
        (is_before && (marks == std::string(named, 'S') || marks == std::string(named, 'U')));
    if (is_scheme && 2 * std::ssize(marks) >= named) return place;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Tag> read_tags(const std::vector<std::string>& labels) {
  const std::optional<MarkPlace> place = find_mark_place(labels);
  std::vector<Tag> tags;
  for (const std::string& label : labels) {
    Tag& tag = tags.emplace_back(Tag{.kind = label});
    if (const auto marked = place ? split_mark(label, *place) : std::nullopt) {
      const auto is_one_of = [&](std::string_view marks) {
        return marks.find(marked->mark) != std::string_view::npos;
      };
      tag = {marked->kind, is_one_of("BSUW"), is_one_of("ELSUW")};
    }
    if (is_outside_label(tag.kind) || label == "O-O") tag.kind.clear();
  }
  return tags;
}

void note_tagging_rule(const std::vector<std::string>& labels,
                       std::set<std::string>& changed_rules) {
  const std::vector<Tag> tags = read_tags(labels);
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string& label = labels[i];
    const bool is_plain = tags[i].kind == label && label.find('-') == std::string::npos;
    if (!is_plain && !has_usual_mark(label) && label != "O") {
      changed_rules.insert("tags other than B- and I- mark where an entity begins and ends");
    }
  }
}

}  // namespace stoker
