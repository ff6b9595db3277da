#include "runner/job/host_keys.h"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "common/core/subnet.h"
#include "common/schema/emit.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "runner/job/job_text.h"

namespace gpurun {
namespace {

using namespace schema;
using Hosts = std::vector<std::string>;

constexpr const char* kHostRemedy =
    "write NAME, USER@NAME or ssh://USER@NAME:PORT; `resources.workers` and `resources.gpus` say "
    "how much of each host to use";

bool consists_of(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || marks.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// ssh would take a leading dash for an option. One colon is mpirun's way to count slots.
bool is_host(std::string_view text) {
  constexpr std::string_view kScheme = "ssh://";
  const bool uri = text.starts_with(kScheme);
  if (uri) text.remove_prefix(kScheme.size());
  return consists_of(text, "._-@:") && !text.starts_with('-') && !text.ends_with('@') &&
         text.find("@-") == std::string_view::npos && (uri || std::ranges::count(text, ':') != 1);
}

Type<Hosts> host_list() {
  Type<std::string> host = label("a host");
  host.manual.remedy = kHostRemedy;
  host.read = [](const Node& node, std::string& text, Reader& /*reader*/) {
    text = node.text;
    return is_host(text);
  };
  Type<Hosts> type = list_of(host, "a list of hosts");
  type.read = [read = type.read](const Node& node, Hosts& hosts, Reader& reader) {
    if (!read(node, hosts, reader) || hosts.empty()) return false;
    for (auto name = hosts.begin(); name != hosts.end(); ++name) {
      if (std::count(hosts.begin(), name, *name) != 1) continue;
      reader.report(node.where, fmt::format("`resources.hosts` names {} twice", quote(*name)),
                    "name each host once; `resources.workers` puts several workers on it");
    }
    return true;
  };
  return type;
}

/// Schedulers and MPI write a host once for each slot, or follow it with ":4" or " slots=4".
Hosts read_hostfile(const std::filesystem::path& file, Reader& reader) {
  Hosts hosts;
  std::istringstream lines(read_job_text(file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::string name;
    std::istringstream words(line.substr(0, line.find('#')));
    if (!(words >> name)) continue;
    if (!name.starts_with("ssh://") && std::ranges::count(name, ':') == 1) {
      name.erase(name.find(':'));
    }
    const std::string where = fmt::format("{}:{}", file.string(), number);
    if (!is_host(name)) reader.report(where, quote(name) + " is not a host", kHostRemedy);
    for (std::string word; words >> word;) {
      if (word.starts_with("slots") || word.starts_with("max")) break;
      reader.report(where, fmt::format("{} follows the host {}", quote(word), quote(name)),
                    "put each host on a line of its own");
      break;
    }
    if (std::ranges::count(hosts, name) == 0) hosts.push_back(std::move(name));
  }
  return hosts;
}

Type<Hosts> hostfile() {
  const Type<std::filesystem::path> file_type = path();
  Manual manual = file_type.manual;
  manual.expects = "a hostfile";
  return {manual,
          [read = file_type.read](const Node& node, Hosts& hosts, Reader& reader) {
            const std::size_t earlier = reader.problem_count();
            std::filesystem::path file;
            if (!read(node, file, reader)) return false;
            if (reader.problem_count() > earlier) return true;
            std::error_code ignored;
            if (!std::filesystem::is_regular_file(file, ignored)) {
              reader.report(node.where, "there is no hostfile " + file.string(),
                            "to name hosts, write a list, as in [n1, n2]");
              return true;
            }
            try {
              hosts = read_hostfile(file, reader);
            } catch (const Error& error) {
              reader.report(error.diagnoses().front());
              return true;
            }
            if (hosts.empty()) {
              reader.report(node.where, file.string() + " names no host", "put one on each line");
            }
            return true;
          },
          [](const Hosts& /*hosts*/) { return Node{}; }};
}

}  // namespace

Type<Hosts> hosts_type() {
  const Type<Hosts> given = either(host_list(), hostfile(), [](const Hosts&) { return true; });
  return either(keyword<Hosts>("auto"), given, [](const Hosts& hosts) { return hosts.empty(); });
}

Type<std::optional<std::string>> network_type() {
  Type<std::string> type = label("an interface or a subnet");
  type.manual.remedy = "write a name that `ip address` shows, such as eth0, or as in 10.0.0.0/24";
  type.read = [](const Node& node, std::string& text, Reader& /*reader*/) {
    text = node.text;
    return parse_subnet(text).has_value() ||
           (consists_of(text, "._-:") && text.size() < IFNAMSIZ && !parse_address(text));
  };
  return word_or("auto", type);
}

}  // namespace gpurun
