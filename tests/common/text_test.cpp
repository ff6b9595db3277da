#include <gtest/gtest.h>

#include "common/text/escape.h"
#include "common/text/formatting.h"

namespace gpurun {
namespace {

TEST(Text, NothingInAUsersTextSteersTheTerminal) {
  const std::pair<std::string, std::string> cases[] = {
      {"plain café 日本 😀", "plain café 日本 😀"},
      {"\x1b[2Jred\a", R"(\x1b[2Jred\x07)"},
      {"a\r\nb\t\x7f", R"(a\x0d\nb\t\x7f)"},
      {"\xc2\x9b", R"(\u009b)"},
      {{'\xe2', '\x80', '\xae'}, R"(\u202e)"},
      {"caf\xe9", R"(caf\xe9)"},
      {"\xc0\x9b", R"(\xc0\x9b)"},
      {"\xe6\x97", R"(\xe6\x97)"},
  };
  for (const auto& [text, safe] : cases) {
    EXPECT_EQ(escape(text), safe);
    EXPECT_EQ(escape(safe), safe);
  }
  EXPECT_EQ(escape_lines("a\r\nb"), "a\\x0d\nb");
}

TEST(Text, TablesAlignByWhatIsShown) {
  EXPECT_EQ(format_table({{"日本", "1"}, {"é", "100"}, {"\n", ""}}, "lr"),
            "  日本    1\n  é     100\n  \\n\n");
}

TEST(Text, APathIsShownAsItWouldBeTypedHere) {
  const std::filesystem::path here = std::filesystem::current_path();
  for (const char* typed : {"runs/001", "../a.csv", "."})
    EXPECT_EQ(display_path(here / typed), typed);
  EXPECT_EQ(display_path("runs/001"), "runs/001");
  EXPECT_EQ(display_path(here.string() + "-other/a"), here.string() + "-other/a");
}

TEST(Text, SecondsReadWellAtAnyScale) {
  const std::pair<double, std::string> cases[] = {
      {0.417, "0.42 s"}, {42.4, "42 s"}, {59.7, "1m 00s"}, {185, "3m 05s"}, {7620, "2h 07m"}};
  for (const auto& [seconds, text] : cases) EXPECT_EQ(format_seconds(seconds), text);
}

}  // namespace
}  // namespace gpurun
