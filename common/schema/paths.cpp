#include "common/schema/paths.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

namespace gpurun::schema {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

/// The home folder of `user`, or of whoever runs this if `user` is empty.
std::optional<std::string> home_of(const std::string& user) {
  const char* home = std::getenv("HOME");
  if (user.empty() && home != nullptr && *home != '\0') return home;
  const passwd* entry = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str());
  if (entry == nullptr) return std::nullopt;
  return entry->pw_dir;
}

/// `folder` has no links in it, so a leading `..` can be taken off. One further in must stay: it
/// may follow a link.
fs::path join(fs::path folder, const fs::path& relative) {
  bool leading = true;
  for (const fs::path& part : relative) {
    if (part == "." || part.empty()) continue;
    leading = leading && part == "..";
    folder = leading ? folder.parent_path() : folder / part;
  }
  return folder;
}

bool read_path(const Node& node, fs::path& value, Reader& reader) {
  if (node.text.empty()) return false;
  const std::optional<std::string> text = expand(node, reader);
  if (!text) return true;
  value = *text;
  if (value.is_absolute()) return true;
  std::error_code error;
  const fs::path folder =
      node.from_set || reader.folder().empty() ? fs::current_path(error) : reader.folder();
  if (text->empty()) {
    reader.report(node.where, fmt::format("`{}` expands to nothing", node.text),
                  "give the variable a value");
  } else if (error) {
    reader.report(node.where, "cannot find the current folder: " + error.message(),
                  "change to a folder that exists");
  }
  value = join(folder, value);
  return true;
}

Node write_path(const fs::path& value) {
  std::string text;
  for (const char c : value.native()) text.append(c == '$' ? 2 : 1, c);
  return Node::string(text);
}

}  // namespace

bool is_variable_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kNameCharacters) == std::string_view::npos &&
         (name.front() < '0' || name.front() > '9');
}

std::optional<std::string> expand(const Node& node, Reader& reader) {
  const auto refuse = [&](const std::string& cause, const std::string& remedy) {
    reader.report(node.where, fmt::format("`{}` {}", reader.key(), cause), remedy);
    return std::nullopt;
  };
  std::string_view rest = node.text;
  if (rest.find('\0') != std::string_view::npos) return refuse("holds a zero byte", "remove it");
  std::string text;
  if (rest.starts_with('~')) {
    const std::string user(rest.substr(1, rest.find('/') - 1));
    const std::optional<std::string> home = home_of(user);
    if (!home && user.empty()) return refuse("starts with ~, but HOME is not set", "set HOME");
    // As in a shell, `~name` is plain text if nobody has that name.
    if (home) {
      text = *home;
      rest.remove_prefix(1 + user.size());
    }
  }
  for (std::size_t dollar = 0; (dollar = rest.find('$')) != std::string_view::npos;) {
    text += rest.substr(0, dollar);
    rest.remove_prefix(dollar + 1);
    const bool braced = rest.starts_with('{');
    if (braced) rest.remove_prefix(1);
    const std::string name(rest.substr(0, rest.find_first_not_of(kNameCharacters)));
    if (braced && (!is_variable_name(name) || !rest.substr(name.size()).starts_with('}'))) {
      return refuse("has a `${` that is not followed by a name and `}`",
                    "write ${NAME} for a variable, or $$ for a dollar sign");
    }
    if (!is_variable_name(name)) {
      text += '$';
      if (rest.starts_with('$')) rest.remove_prefix(1);
      continue;
    }
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) {
      return refuse(fmt::format("uses the variable {}, which is not set", name),
                    fmt::format("export {}, or write $$ for a dollar sign", name));
    }
    text += value;
    rest.remove_prefix(name.size() + (braced ? 1 : 0));
  }
  return text.append(rest);
}

Type<fs::path> path() {
  return {{.expects = "a path", .schema = R"("type": "string")"}, read_path, write_path};
}

Type<fs::path> word_or_path(const std::string& word) {
  return either(keyword<fs::path>(word), path(), &fs::path::empty);
}

}  // namespace gpurun::schema
