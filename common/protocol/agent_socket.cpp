#include "common/protocol/agent_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <string>

#include "common/core/error.h"

namespace gpurun {
namespace {

/// A socket's address. It holds only 107 bytes, so a longer path goes through its opened folder.
class Address {
 public:
  explicit Address(const std::filesystem::path& path) {
    std::string name = path.string();
    if (name.size() >= sizeof(address_.sun_path)) {
      folder_ = Descriptor(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      if (!folder_) throw_errno(path.parent_path().string(), "open the folder");
      name = fmt::format("/proc/self/fd/{}/{}", folder_.get(), path.filename().string());
    }
    ensure(name.size() < sizeof(address_.sun_path), "a socket has a short file name");
    name.copy(address_.sun_path, name.size());
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }

 private:
  Descriptor folder_;
  sockaddr_un address_{.sun_family = AF_UNIX};
};

Descriptor make_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw_errno("", "create a socket");
  return socket;
}

}  // namespace

Descriptor listen_at(const std::filesystem::path& path) {
  Descriptor socket = make_socket();
  const Address address(path);
  if (::bind(socket.get(), address.get(), sizeof(sockaddr_un)) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw_errno(path.string(), "listen on the socket");
  }
  return socket;
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
    throw_errno("", "accept a worker's connection");
  }
  return socket;
}

Descriptor connect_to(const std::filesystem::path& path) {
  Descriptor socket = make_socket();
  const Address address(path);
  if (::connect(socket.get(), address.get(), sizeof(sockaddr_un)) != 0) {
    throw_errno(path.string(), "reach gpurun's agent");
  }
  return socket;
}

int launched_rank(const char* variable) {
  int rank = 0;
  if (const char* text = std::getenv(variable)) {
    std::from_chars(text, text + std::strlen(text), rank);
  }
  return rank;
}

}  // namespace gpurun
