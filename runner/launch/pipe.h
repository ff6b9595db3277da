#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"

namespace gpurun {

/// Both ends of a pipe. Children inherit neither unless they are given it.
struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

[[nodiscard]] Pipe make_pipe(int flags = 0);

/// Two sockets that are joined, and inherited as a pipe's ends are.
struct SocketPair {
  Descriptor ours;
  Descriptor theirs;
};

[[nodiscard]] SocketPair make_socket_pair();

/// A file in memory, read from its start. Unlike a pipe it never fills.
[[nodiscard]] Descriptor memory_file(std::string_view content = {});

/// What a descriptor that never blocks has now, up to about `most` bytes. It is closed at its end.
[[nodiscard]] std::string read_available(Descriptor& reader, std::size_t most);

/// Removes from `text` what the reader takes without pausing for longer than `timeout`. Returns
/// false, with errno set, if the stream is broken.
[[nodiscard]] bool write_with_timeout(int descriptor, std::string_view& text,
                                      std::chrono::milliseconds timeout);

/// Adds `more` to the end of some output, of which only the last `most` bytes are kept.
void keep_tail(std::string& end, std::string_view more, std::size_t most);

}  // namespace gpurun
