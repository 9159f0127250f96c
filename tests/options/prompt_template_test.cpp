#include "stoker/options/prompt_template.h"

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "support/error_matchers.h"

namespace stoker {
namespace {

TEST(PromptTemplate, BracesAreThoseOfPythonsFormat) {
  using enum TemplatePart::Kind;
  using testing::FieldsAre;
  EXPECT_THAT(
      parse_template("{{a}} {{{user.name}}}{}?"),
      testing::ElementsAre(FieldsAre(kText, "{a} {"), FieldsAre(kColumn, "user.name"),
                           FieldsAre(kText, "}"), FieldsAre(kLabel, ""), FieldsAre(kText, "?")));
  EXPECT_THAT(parse_template(""), testing::IsEmpty());
}

TEST(PromptTemplate, ColumnsComeOnceInTheOrderOfFirstUse) {
  EXPECT_THAT(template_columns("{b} {} {0} {{c}} {a} {b}"), testing::ElementsAre("b", "a"));
}

TEST(PromptTemplate, ALoneBraceIsRefused) {
  for (const char* pattern : {"{", "a}", "{a", "{a{b}}", "{a}}"}) {
    EXPECT_THAT([&] { parse_template(pattern); }, test::throws<UsageError>("lone brace"));
  }
}

}  // namespace
}  // namespace stoker
