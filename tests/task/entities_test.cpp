#include "stoker/task/entities.h"

#include <gmock/gmock.h>

#include "stoker/base/strings.h"

namespace stoker::test {
namespace {

/// The entities, as "text/kind,", of the words "a b c ..." with these labels. The model has no
/// other labels.
std::string entities_of_tagged(std::string_view tagged) {
  const std::vector<std::string> labels = split(tagged, ' ');
  const size_t count = labels.size();
  std::string text;
  std::vector<float> logits(count * count);
  std::vector<TaggedToken> tokens;
  for (size_t word = 0; word < count; ++word) {
    const auto begin = static_cast<int32_t>(text.size());
    text += {static_cast<char>('a' + word), ' '};
    logits[word * count + word] = 1;
    tokens.push_back({{begin, begin + 1}, std::span(logits).subspan(word * count, count)});
  }
  const std::vector<Tag> tags = read_tags(labels);
  std::string found;
  for (const Entity& entity : find_entities(text, tokens, tags)) {
    found.append(entity.text).append("/").append(entity.label).append(",");
  }
  return found;
}

TEST(Entities, AreTheSameInEveryTaggingScheme) {
  for (const char* tagged : {
           "B-PER I-PER I-PER B-PER O B-LOC",  // IOB2
           "I-PER I-PER I-PER B-PER O I-LOC",  // IOB1
           "I-PER I-PER E-PER I-PER O I-LOC",  // IOE1
           "I-PER I-PER E-PER E-PER O E-LOC",  // IOE2
           "B-PER I-PER E-PER S-PER O S-LOC",
           "B-PER I-PER L-PER U-PER O U-LOC",
           "B-PER M-PER E-PER S-PER O S-LOC",
           "B-PER M-PER E-PER W-PER O W-LOC",
           "B_PER I_PER I_PER B_PER O B_LOC",
           "B_PER M_PER E_PER S_PER O S_LOC",
           "PER-B PER-I PER-I PER-B O LOC-B",
           "PER_B PER_I PER_E PER_S O LOC_S",
           "B.PER I.PER I.PER B.PER O B.LOC",
           "b-PER i-PER i-PER b-PER o b-LOC",
       }) {
    EXPECT_EQ(entities_of_tagged(tagged), "a b c/PER,d/PER,f/LOC,") << tagged;
  }
  EXPECT_EQ(entities_of_tagged("B-PER E-PER S-PER"), "a b/PER,c/PER,");
  EXPECT_EQ(entities_of_tagged("PER-B PER-E PER-S"), "a b/PER,c/PER,");
  EXPECT_EQ(entities_of_tagged("S-PER S-PER O S-LOC"), "a/PER,b/PER,d/LOC,");
  EXPECT_EQ(entities_of_tagged("S-PER S-PER I-PER"), "a/PER,b/PER,c/PER,");
  EXPECT_EQ(entities_of_tagged("B I O B B"), "a b/ENTITY,d/ENTITY,e/ENTITY,");
}

TEST(Entities, KeepAKindThatOnlyLooksMarked) {
  EXPECT_EQ(entities_of_tagged("PER PER O LOC"), "a b/PER,d/LOC,");
  EXPECT_EQ(entities_of_tagged("E-MAIL E-MAIL NAME"), "a b/E-MAIL,c/NAME,");
  EXPECT_EQ(entities_of_tagged("VITAMIN_B VITAMIN_E O"), "a/VITAMIN_B,b/VITAMIN_E,");
  EXPECT_EQ(entities_of_tagged("M M F"), "a b/M,c/F,");
  EXPECT_EQ(entities_of_tagged("art-other person-other"), "a/art-other,b/person-other,");
  EXPECT_EQ(entities_of_tagged("B-VITAMIN-B I-VITAMIN-B"), "a b/VITAMIN-B,");
}

TEST(Entities, ChangeTheirRuleOnlyForLabelsThatAreReadDifferently) {
  const auto changes = [](std::string_view labels) {
    std::set<std::string> rules;
    note_tagging_rule(split(labels, ' '), rules);
    return !rules.empty();
  };
  for (const char* same :
       {"O B-PER I-PER MISC", "O PER LOC", "LABEL_0 LABEL_1", "O B-creative-work"}) {
    EXPECT_FALSE(changes(same)) << same;
  }
  for (const char* other :
       {"O B-PER E-PER", "O B_PER I_PER", "O PER-B PER-I", "O B I", "art-other"}) {
    EXPECT_TRUE(changes(other)) << other;
  }
}

}  // namespace
}  // namespace stoker::test
