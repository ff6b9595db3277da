#include "runner/agent/mpirun_relay.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "common/protocol/channel.h"
#include "common/protocol/unix_socket.h"
#include "runner/agent/agent_messages.h"

namespace gpurun {
namespace {

/// mpirun writes for the user's login shell, of which it knows two kinds.
std::string shell_of_script() {
  const passwd* user = ::getpwuid(::getuid());
  const char* shell = user != nullptr ? user->pw_shell : std::getenv("SHELL");
  if (shell != nullptr && std::string_view(shell).ends_with("csh")) return shell;
  // dash unblocks the stop signals, and a daemon that gets one kills its ranks before they save.
  return ::access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

}  // namespace

int relay_for_mpirun(const std::filesystem::path& socket, const std::string& host,
                     std::span<const std::string> words) {
  Relay relay{.host = host, .shell = shell_of_script()};
  for (const std::string& word : words) relay.script += word + ' ';  // As ssh joins them.
  Channel agent(connect_to(socket));
  agent.send(encode(std::move(relay)));
  agent.flush(std::chrono::seconds(10));
  return agent.is_behind() ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace gpurun
