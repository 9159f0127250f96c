#pragma once

#include <set>
#include <string>
#include <vector>

namespace stoker {

/// What a token classifier's label says of a word.
struct Tag {
  std::string kind;     ///< Of the entity. Empty for a word outside any.
  bool begins = false;  ///< Whether the word before cannot be of the same entity.
  bool ends = false;    ///< Likewise the word after.
};

/// One for each label. A label marks a word's place by B (begin), I or M (inside), E or L (end), or
/// S, U or W (alone), before or after the kind, with one of "-_.:" between them. The form is
/// settled for all the labels together, so that a lone "E_MAIL" or "VITAMIN_B" is a kind with no
/// mark.
std::vector<Tag> read_tags(const std::vector<std::string>& labels);

/// Adds to `changed_rules`, as base/changed_rules.h describes them, if these labels need it.
void note_tagging_rule(const std::vector<std::string>& labels,
                       std::set<std::string>& changed_rules);

}  // namespace stoker
