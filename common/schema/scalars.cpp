#include "common/schema/scalars.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "common/core/units.h"

namespace gpurun::schema {
namespace {

using std::chrono::milliseconds;

struct Unit {
  std::string_view name;
  std::int64_t factor;
};

constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}});
constexpr auto kSizeUnits = std::to_array<Unit>(
    {{"TiB", 1LL << 40}, {"GiB", 1LL << 30}, {"MiB", 1LL << 20}, {"KiB", 1LL << 10}, {"B", 1}});
/// A letter alone is binary, as it is for Slurm and Docker.
constexpr auto kOtherSizeUnits = std::to_array<Unit>({{"T", 1LL << 40},
                                                      {"G", 1LL << 30},
                                                      {"M", 1LL << 20},
                                                      {"K", 1LL << 10},
                                                      {"TB", 1'000'000'000'000},
                                                      {"GB", 1'000'000'000},
                                                      {"MB", 1'000'000},
                                                      {"KB", 1000},
                                                      {"", 1}});
constexpr std::string_view kDigits = "0123456789";

template <typename Number>
std::optional<Number> parse_all(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.starts_with('_') || text.ends_with('_')) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '_');
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

std::optional<double> whole_number(const Node& node, double least, double most) {
  const std::optional<double> value = parse_number(node.text);
  if (!value || *value != std::floor(*value) || *value < least || *value > most)
    return std::nullopt;
  return value;
}

/// The shortest text that reads back exactly. YAML 1.1 needs a dot before an exponent.
std::string spell(double value) {
  std::string text = fmt::format("{}", value);
  const std::size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

/// In the largest of `units` that divides it. The last unit is 1.
std::string spell(std::int64_t amount, std::span<const Unit> units) {
  const auto unit =
      std::ranges::find_if(units, [&](const Unit& one) { return amount % one.factor == 0; });
  return fmt::format("{}{}", amount / unit->factor, unit->name);
}

std::string spell(milliseconds time) {
  return time.count() == 0 ? "0s" : spell(time.count(), kTimeUnits);
}

/// Takes the longest run of `characters` off the front of `text`.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

/// Takes a number and its unit off the front of `text`, which is in lower case.
std::optional<double> take_amount(std::string_view& text, std::span<const Unit> units) {
  const std::optional<double> amount = parse_number(take(text, "0123456789._"));
  take(text, " ");
  const std::string_view name = take(text, "abcdefghijklmnopqrstuvwxyz");
  take(text, " ");
  for (const Unit& unit : units) {
    if (amount && lowercase(unit.name) == name) return *amount * static_cast<double>(unit.factor);
  }
  return std::nullopt;
}

/// "12:30:00" or "1-00:00:00", in milliseconds.
std::optional<double> parse_clock(std::string_view text) {
  const std::string_view marks = text.find('-') == std::string_view::npos ? "::" : "-::";
  const auto units = std::span(kTimeUnits).subspan(3 - marks.size());
  double total = 0;
  for (std::size_t i = 0; i <= marks.size(); ++i) {
    const std::optional<double> part = parse_number(take(text, kDigits));
    if (!part || (i > 0 && marks[i - 1] == ':' && *part >= 60)) return std::nullopt;
    total += *part * static_cast<double>(units[i].factor);
    if (i == marks.size()) break;
    if (!text.starts_with(marks[i])) return std::nullopt;
    text.remove_prefix(1);
  }
  return text.empty() ? std::optional(total) : std::nullopt;
}

/// In milliseconds.
std::optional<double> parse_duration(const std::string& spelled) {
  if (spelled.find(':') != std::string::npos) return parse_clock(spelled);
  const std::string lower = lowercase(spelled);
  double total = 0;
  for (std::string_view text = lower; !text.empty();) {
    const std::optional<double> part = take_amount(text, kTimeUnits);
    if (!part) return std::nullopt;
    total += *part;
  }
  return lower.empty() ? std::nullopt : std::optional(total);
}

std::optional<double> parse_size(const std::string& spelled) {
  const std::string lower = lowercase(spelled);
  for (const auto units : {std::span<const Unit>(kSizeUnits), {kOtherSizeUnits}}) {
    std::string_view text = lower;
    if (const auto bytes = take_amount(text, units); bytes && text.empty()) return bytes;
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const std::optional<double> value = parse_all<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

Type<bool> boolean() {
  return {{.expects = "`true` or `false`",
           .schema = R"("type": "boolean")",
           .words = {"true", "false"}},
          [](const Node& node, bool& value, Reader& /*reader*/) {
            value = node.is_word("true") || node.is_word("yes") || node.is_word("on");
            return value || node.is_word("false") || node.is_word("no") || node.is_word("off");
          },
          [](bool value) { return Node::literal(value ? "true" : "false"); }};
}

Type<double> number(Range range) {
  const std::string_view up_to = range.without_least ? "and up to" : "to";
  return {{.expects = fmt::format("a number {} {:g} {} {}", range.without_least ? "above" : "from",
                                  range.least, range.without_most ? "to below" : up_to,
                                  format_count(static_cast<std::int64_t>(range.most))),
           .schema = fmt::format(R"("type": "number", "{}": {}, "{}": {})",
                                 range.without_least ? "exclusiveMinimum" : "minimum", range.least,
                                 range.without_most ? "exclusiveMaximum" : "maximum", range.most),
           .remedy = "write a number in that range, with a dot for decimals"},
          [range](const Node& node, double& value, Reader& /*reader*/) {
            const std::optional<double> read = parse_number(node.text);
            value = read.value_or(0);
            return read && (range.without_least ? value > range.least : value >= range.least) &&
                   (range.without_most ? value < range.most : value <= range.most);
          },
          [](double value) { return Node::literal(spell(value)); }};
}

Type<std::int64_t> whole(std::int64_t least, std::int64_t most) {
  return {{.expects = least == most ? std::to_string(least)
                                    : fmt::format("a whole number from {} to {}",
                                                  format_count(least), format_count(most)),
           .schema = fmt::format(R"("type": "integer", "minimum": {}, "maximum": {})", least, most),
           .remedy = "write a whole number in that range, without commas"},
          [least, most](const Node& node, std::int64_t& value, Reader& /*reader*/) {
            const auto read =
                whole_number(node, static_cast<double>(least), static_cast<double>(most));
            if (read) value = static_cast<std::int64_t>(*read);
            return read.has_value();
          },
          [](std::int64_t value) { return Node::literal(std::to_string(value)); }};
}

Type<std::uint64_t> any_unsigned() {
  return {{.expects = "a whole number from 0 to 2^64 - 1",
           .schema = R"("type": "integer", "minimum": 0)"},
          [](const Node& node, std::uint64_t& value, Reader& /*reader*/) {
            const auto exact = parse_all<std::uint64_t>(node.text);
            const auto small = whole_number(node, 0, 1e15);
            value = exact.value_or(static_cast<std::uint64_t>(small.value_or(0)));
            return exact || small;
          },
          [](std::uint64_t value) { return Node::literal(std::to_string(value)); }};
}

Type<std::string> label(const std::string& expects) {
  return label(expects, [](const Node& node) { return node.is_text(); });
}

Type<std::string> label(const std::string& expects, bool (*valid)(const Node&),
                        const std::string& remedy) {
  return {{.expects = expects,
           .schema = R"("type": ["string", "number", "boolean", "null"])",
           .remedy = remedy.empty() ? "put quotes around text that holds signs such as : # [ or {"
                                    : remedy},
          [valid](const Node& node, std::string& value, Reader& /*reader*/) {
            value = node.text;
            return valid(node);
          },
          Node::string};
}

Type<milliseconds> duration(milliseconds least, milliseconds most) {
  return {{.expects = fmt::format("a duration from {} to {}", spell(least), spell(most)),
           .schema = R"("type": "string")",
           .remedy = "give a unit, as in 90s, 5m or 2h, or all three parts, as in 12:30:00"},
          [least, most](const Node& node, milliseconds& value, Reader& /*reader*/) {
            const std::chrono::duration<double, std::milli> read(
                parse_duration(node.text).value_or(-1));
            if (read < least || read > most) return false;
            value = std::chrono::round<milliseconds>(read);
            return true;
          },
          [](milliseconds value) { return Node::string(spell(value)); }};
}

Type<std::int64_t> size() {
  constexpr std::int64_t kMost = 1LL << 50;
  return {{.expects = "a size from 1B to " + spell(kMost, kSizeUnits),
           .schema = R"("type": ["string", "integer"])",
           .remedy = "write it as in 512M or 8GiB"},
          [](const Node& node, std::int64_t& value, Reader& /*reader*/) {
            const double bytes = parse_size(node.text).value_or(0);
            if (bytes < 1 || bytes > static_cast<double>(kMost)) return false;
            value = static_cast<std::int64_t>(bytes);
            return true;
          },
          [](std::int64_t value) { return Node::string(spell(value, kSizeUnits)); }};
}

}  // namespace gpurun::schema
