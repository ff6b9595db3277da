#include "runner/supervise/rendezvous/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/core/owned.h"

namespace gpurun::tcp {
namespace {

sockaddr_in place(std::uint32_t address, int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<in_port_t>(port)),
          .sin_addr = {htonl(address)}};
}

void set(const Descriptor& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

Descriptor open_socket() {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Descriptor none(Descriptor socket, int error) {
  socket.close();
  errno = error;
  return {};
}

sockaddr_in name_of(const Descriptor& socket) {
  sockaddr_in name{};
  socklen_t size = sizeof name;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size);
  return name;
}

bool binds(const Descriptor& socket, const sockaddr_in& name) {
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

}  // namespace

std::optional<std::uint32_t> resolve(const std::string& host) {
  if (host.empty()) return std::nullopt;
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return std::nullopt;
  const Owned<addrinfo*, ::freeaddrinfo> list(found);
  return ntohl(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr.s_addr);
}

bool is_own(std::uint32_t address) { return binds(open_socket(), place(address, 0)); }

bool is_loopback(std::uint32_t address) { return address >> 24U == IN_LOOPBACKNET; }

Descriptor listen_on(std::uint32_t address, int port) {
  Descriptor socket = open_socket();
  if (binds(socket, place(address, port)) && ::listen(socket.get(), SOMAXCONN) == 0) return socket;
  const int error = errno;
  return none(std::move(socket), error);
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Descriptor connect_to(std::uint32_t address, int port) {
  Descriptor socket = open_socket();
  const sockaddr_in name = place(address, port);
  int error = 0;
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    error = errno;
  }
  if (error == EINPROGRESS) {
    error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (pollfd done{.fd = socket.get(), .events = POLLOUT}; ::poll(&done, 1, 1000) > 0) {
      ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
  }
  // While nobody listens, the kernel may give this end that very port, and join it to itself.
  const sockaddr_in own = name_of(socket);
  if (own.sin_port == name.sin_port && own.sin_addr.s_addr == name.sin_addr.s_addr) {
    error = ECONNREFUSED;
  }
  return error == 0 ? std::move(socket) : none(std::move(socket), error);
}

void allow_silence(const Descriptor& connection, std::chrono::seconds silence) {
  constexpr std::chrono::seconds kLongest = std::chrono::hours(24);
  const auto seconds = static_cast<int>(std::min(silence, kLongest).count());
  set(connection, SOL_SOCKET, SO_KEEPALIVE, 1);
  set(connection, IPPROTO_TCP, TCP_KEEPIDLE, std::max(seconds / 3, 1));
  set(connection, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 6, 1));
  set(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

std::uint32_t own_end(const Descriptor& connection) {
  return ntohl(name_of(connection).sin_addr.s_addr);
}

}  // namespace gpurun::tcp
