#include "runner/lease/socket_name.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <utility>

#include "common/core/error.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

Descriptor datagram_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket) throw_errno("", "open a socket");
  return socket;
}

/// `call` is bind or connect.
bool succeeds(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket,
              std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  ensure(name.size() < sizeof address.sun_path, "a socket's name fits its address");
  name.copy(&address.sun_path[1], name.size());
  const std::size_t size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(size)) == 0;
}

}  // namespace

std::optional<SocketName> SocketName::take(std::string_view name) {
  Descriptor socket = datagram_socket();
  ::shutdown(socket.get(), SHUT_RD);  // Nothing can be sent to it.
  if (succeeds(::bind, socket, name)) return SocketName(std::move(socket));
  if (errno != EADDRINUSE) throw_errno("", "name a socket");
  return std::nullopt;
}

bool SocketName::is_taken(std::string_view name) {
  return succeeds(::connect, datagram_socket(), name) || errno != ECONNREFUSED;
}

std::vector<std::string> SocketName::list(std::string_view prefix) {
  const std::string table = read_file_or_empty("/proc/net/unix");
  const std::string start = " @" + std::string(prefix);
  std::vector<std::string> names;
  for (const std::string_view line : split(table, '\n')) {
    const std::size_t at = line.find(start);
    if (at != std::string_view::npos) names.emplace_back(line.substr(at + start.size()));
  }
  return names;
}

}  // namespace gpurun
