#include "runner/launch/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "common/core/error.h"
#include "common/core/files.h"

namespace gpurun {

Pipe make_pipe(int flags) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | flags) != 0) throw_errno("", "create a pipe");
  return {.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

SocketPair make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("", "create a socket");
  return {.ours = Descriptor(ends[0]), .theirs = Descriptor(ends[1])};
}

Descriptor memory_file(std::string_view content) {
  Descriptor file(::memfd_create("gpurun", MFD_CLOEXEC));
  if (!file) throw_errno("", "create a file in memory");
  write_all(file.get(), content, "a file in memory");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string read_available(Descriptor& reader, std::size_t most) {
  std::string text;
  std::array<char, 16384> piece{};
  while (reader && text.size() < most) {
    const ssize_t count = ::read(reader.get(), piece.data(), piece.size());
    if (count == 0) reader.close();
    if (count <= 0) break;
    text.append(piece.data(), static_cast<std::size_t>(count));
  }
  return text;
}

bool write_with_timeout(int descriptor, std::string_view& text, std::chrono::milliseconds timeout) {
  while (!text.empty()) {
    pollfd room{.fd = descriptor, .events = POLLOUT};
    if (TEMP_FAILURE_RETRY(::poll(&room, 1, static_cast<int>(timeout.count()))) == 0) break;
    // A pipe with any room takes this much without blocking.
    const ssize_t count =
        ::write(descriptor, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (count < 0 && errno != EINTR && errno != EAGAIN) return false;
    text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
  return true;
}

void keep_tail(std::string& end, std::string_view more, std::size_t most) {
  end += more.substr(more.size() - std::min(more.size(), most));
  end.erase(0, end.size() - std::min(end.size(), most));
}

}  // namespace gpurun
