#include "runner/job/mirror_key.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <optional>
#include <string_view>

#include "common/schema/paths.h"
#include "common/schema/scalars.h"

namespace gpurun {
namespace {

using namespace schema;

// rclone's back ends have hundreds of parameters, and secrets go by many names, such as `sas_url`
// and `headers`. So those that are known to be harmless are listed.
constexpr std::array kPublicParameters = {
    "account",  "acl",  "bucket_policy_only", "endpoint", "env_auth", "host",
    "key_file", "port", "no_check_bucket",    "profile",  "provider", "project_number",
    "region",   "url",  "storage_class",      "user",     "vendor"};

/// Where the name ends in `name:path`, `name,key=value:path` or `:backend:path`; 0 for a folder.
std::size_t end_of_remote_name(std::string_view text) {
  const std::size_t start = text.starts_with(':') ? 1 : 0;
  const std::size_t end = text.find_first_of(",:", start);
  if (text.find(':', start) == std::string_view::npos || end == start) return 0;
  const std::string_view name = text.substr(start, end - start);
  const auto is_in_name = [](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) != 0 ||
           std::string_view("_-.+@ ").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !name.starts_with('-') && std::ranges::all_of(name, is_in_name) ? end : 0;
}

/// Of what follows a remote's name: the first parameter that may hold a secret, if there is one.
std::optional<std::string> private_parameter(std::string_view rest) {
  while (rest.starts_with(',')) {
    std::size_t end = 1;
    for (char quote = 0; end < rest.size(); ++end) {
      const char c = rest[end];
      if (quote == 0 && (c == ',' || c == ':')) break;
      if (c == quote) {
        quote = 0;
      } else if (quote == 0 && (c == '"' || c == '\'')) {
        quote = c;
      }
    }
    const std::string_view parameter = rest.substr(1, end - 1);
    const std::string_view name = parameter.substr(0, parameter.find('='));
    // An address may hold a login or a signature.
    if (std::ranges::count(kPublicParameters, name) == 0 ||
        parameter.find_first_of("@?") != std::string_view::npos || end == rest.size()) {
      return std::string(name);
    }
    rest.remove_prefix(end);
  }
  return std::nullopt;
}

bool read_mirror(const Node& node, std::string& mirror, Reader& reader) {
  if (node.text.empty()) return false;
  const std::optional<std::string> text = expand(node, reader);
  if (!text) return true;
  const std::size_t name_end = end_of_remote_name(*text);
  if (name_end == 0) {
    std::filesystem::path folder;
    const bool is_path = path().read(node, folder, reader);
    mirror = folder.string();
    return is_path;
  }
  // The place of a setting is its whole text.
  const std::string where = node.from_set ? "--set checkpoint.mirror" : node.where;
  const std::string_view rest = std::string_view(*text).substr(name_end);
  if (rest.starts_with("://")) {
    reader.report(where, "`checkpoint.mirror` is a URL, and takes a folder or an rclone remote",
                  "make a remote with `rclone config`, and write it as in `store:bucket/runs`");
  } else if (const std::optional<std::string> name = private_parameter(rest)) {
    reader.report(
        where,
        fmt::format("the parameter `{}` in `checkpoint.mirror` may hold a secret, and the job is "
                    "stored and shown",
                    *name),
        "give it to rclone, with `rclone config` or its RCLONE_ variables");
  }
  mirror = *text;
  return true;
}

}  // namespace

Type<std::string> mirror_type() {
  const Type<std::string> place{label("a folder or an rclone remote").doc, read_mirror,
                                [](const std::string& mirror) { return path().write(mirror); }};
  return unless_empty(either(keyword<std::string>("none"), place, &std::string::empty));
}

}  // namespace gpurun
