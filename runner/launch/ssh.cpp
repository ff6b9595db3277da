#include "runner/launch/ssh.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "common/text/escape.h"
#include "runner/devices/host.h"
#include "runner/devices/system_file.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kKeepAliveInterval{15};

/// Whoever has told Open MPI how to reach the hosts need not say it again.
std::vector<std::string> ssh_words() {
  for (const char* name : {"GPURUN_SSH", "OMPI_MCA_plm_rsh_agent"}) {
    const std::vector<std::string_view> words = split(own_variable(name), ' ');
    // Open MPI's may be a choice, as in "ssh : rsh".
    if (!words.empty()) return {words.begin(), std::ranges::find(words, ":")};
  }
  return {"ssh"};
}

}  // namespace

ProcessSpec ssh_agent_command(const std::string& host, const std::filesystem::path& gpurun,
                              const RecoverySpec& recovery) {
  std::vector<std::string> words = ssh_words();
  const std::string program = words.empty() ? "ssh" : words.front();
  const std::optional<std::filesystem::path> path = find_program({program});
  if (words.empty() || !path) {
    throw Error({Fault::peer_lost, host,
                 fmt::format("cannot be reached, since {} is not in PATH", program),
                 "install it (on Debian and Ubuntu, openssh-client)"});
  }
  words.front() = path->string();
  for (const std::string_view word : split(own_variable("OMPI_MCA_plm_rsh_args"), ' ')) {
    words.emplace_back(word);
  }
  // The supervisor judges silence. ssh gives up later, which matters when that has no limit.
  const std::chrono::milliseconds silence = std::max<std::chrono::milliseconds>(
      recovery.stall_timeout.value_or(std::chrono::minutes(10)), std::chrono::minutes(1));
  for (const std::string& option :
       {std::string("BatchMode=yes"), std::string("ControlMaster=no"),
        std::string("ClearAllForwardings=yes"), std::string("RemoteCommand=none"),
        fmt::format("ConnectTimeout={}", kConnectTimeout.count()),
        fmt::format("ServerAliveInterval={}", kKeepAliveInterval.count()),
        fmt::format("ServerAliveCountMax={}", silence / kKeepAliveInterval + 1)}) {
    words.insert(words.end(), {"-o", option});
  }
  // The login shell may be csh or fish, so it is only asked to start sh.
  const std::string script = R"(test -x "$0" && exec "$0" agent; exec gpurun agent)";
  words.insert(words.end(), {"-T", "-x", host,
                             fmt::format("exec sh -c {} {}", shell_quote(script),
                                         shell_quote(gpurun.string()))});
  return {.words = std::move(words)};
}

std::string ssh_remedy(const std::string& host, std::string_view complaint) {
  const auto says = [&](std::string_view words) {
    return complaint.find(words) != std::string_view::npos;
  };
  if (says("Host key")) return fmt::format("run `ssh {}` once, and check and accept its key", host);
  if (says("Permission denied")) {
    return fmt::format("let ssh in without a password, as `ssh-copy-id {}` does", host);
  }
  if (says("gpurun") && says("not found")) {
    return "install gpurun there, at the same path as here or in the PATH of a login by ssh";
  }
  return fmt::format("check that `ssh {} true` works, or take the host out of resources.hosts",
                     host);
}

}  // namespace gpurun
