#include "common/schema/syntax_errors.h"

#include <fmt/core.h>
#include <yaml-cpp/exceptions.h>

#include <algorithm>
#include <utility>

#include "common/core/error.h"

namespace gpurun::schema {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kKeyCharacters = " -_abcdefghijklmnopqrstuvwxyz0123456789";

std::string place_at(std::string_view text, std::size_t offset, const Origin& origin) {
  if (!origin.numbered) return origin.name;
  const std::string_view before = text.substr(0, offset);
  return fmt::format("{}:{}:{}", origin.name, std::ranges::count(before, '\n') + 1,
                     before.size() - (before.rfind('\n') + 1) + 1);
}

/// The offset of a tab in the indentation of the line that holds `offset`.
std::size_t indenting_tab(std::string_view text, std::size_t offset) {
  const std::size_t line = text.substr(0, offset).rfind('\n') + 1;
  const std::size_t tab = text.find_first_not_of(' ', line);
  return tab != kNowhere && text[tab] == '\t' ? tab : kNowhere;
}

/// The marks of text that was copied from a web page or a chat.
void refuse_pasted(std::string_view text, const Origin& origin) {
  for (std::size_t line = 0; line < text.size();) {
    const std::size_t end = std::min(text.find('\n', line), text.size());
    if (text.substr(line).starts_with("```")) {
      refuse(place_at(text, line, origin), "this line is Markdown, not YAML", "remove it");
    }
    const std::size_t lead = std::min(end, text.find_first_not_of(kKeyCharacters, line));
    const bool after_key = text.substr(lead).starts_with(':');
    const bool in_margin = text.find_first_not_of(" -", line) == lead;
    const std::size_t gap = after_key ? lead + 1 : lead;
    if ((after_key || in_margin) && text.substr(gap).starts_with("\xC2\xA0")) {
      refuse(place_at(text, gap, origin), "this is a no-break space, which YAML takes for a letter",
             "replace each one with an ordinary space");
    }
    line = end + 1;
  }
}

}  // namespace

void refuse(std::string where, std::string cause, std::string remedy) {
  throw Error({Fault::invalid_job, std::move(where), std::move(cause), std::move(remedy)});
}

void refuse_stray_characters(std::string_view text, const Origin& origin) {
  // yaml-cpp takes some control characters for the end of the text, or for a sign of UTF-16.
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte >= ' ' || byte == '\t' || byte == '\n' || byte == '\r') continue;
    refuse(place_at(text, i, origin), fmt::format("this is not text: it holds byte {:#04x}", byte),
           "a job file is plain text in YAML or JSON");
  }
  refuse_pasted(text, origin);
}

void explain_syntax(const std::string& complaint, std::size_t offset, std::size_t reached,
                    std::string_view text, const Origin& origin) {
  const auto at = [&](std::size_t byte) { return place_at(text, byte, origin); };
  offset = std::min(offset, text.size());
  if (complaint == YAML::ErrorMsg::EOF_IN_SCALAR) {
    // Nothing closes it, so it is the last quote of its kind.
    const auto last = [&](char c) { return text.rfind(c) < reached ? kNowhere : text.rfind(c); };
    refuse(at(std::min(last('"'), last('\''))), "this quote is never closed", "close it");
  }
  if (complaint == YAML::ErrorMsg::END_OF_MAP_FLOW ||
      complaint == YAML::ErrorMsg::END_OF_SEQ_FLOW) {
    refuse(at(std::min(offset, text.find_last_not_of(" \n"))),
           "a comma or a closing bracket is missing at or before this place",
           fmt::format("close each [ and {{; {}", kQuoteIt));
  }
  if (const std::size_t tab = indenting_tab(text, offset);
      tab != kNowhere && !text.starts_with('{')) {
    refuse(at(tab), "this line is indented with a tab, which YAML forbids", "indent with spaces");
  }
  if (complaint.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    refuse(at(offset), "a value that starts with * is an alias, and no anchor has this name",
           "put quotes around a pattern, as in \"*_id\"");
  }
  if (complaint.starts_with(YAML::ErrorMsg::INVALID_ESCAPE) ||
      complaint == YAML::ErrorMsg::INVALID_HEX) {
    refuse(at(offset), "a backslash inside double quotes starts an escape, and this one is unknown",
           "use single quotes; in a path, write / between folders");
  }
  refuse(
      at(offset), fmt::format("this is not valid YAML: {}", complaint),
      fmt::format("line up the keys of a section and put a space after each colon; {}", kQuoteIt));
}

}  // namespace gpurun::schema
