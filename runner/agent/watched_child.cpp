#include "runner/agent/watched_child.h"

#include <array>
#include <csignal>
#include <utility>

#include "runner/agent/agent_messages.h"
#include "trainer/protocol/channel.h"

namespace gpurun {
namespace {

// More than a pipe holds, so a dead child's output is read whole.
constexpr std::size_t kMostAtOnce = std::size_t{2} << 20U;

Descriptor empty_input() { return std::move(make_pipe().reader); }

}  // namespace

WatchedChild::WatchedChild(const Command& command, bool own_session)
    : rank_(command.rank),
      memory_kills_before_(cgroup_.memory_kills()),
      output_(make_pipe()),
      child_(command, {.input = empty_input().get(),
                       .output = output_.writer.get(),
                       .errors = output_.writer.get(),
                       .own_session = own_session,
                       .deaf = command.rank == kNoRank}) {
  output_.writer.close();
  make_nonblocking(output_.reader.get());
}

void WatchedChild::watch(std::vector<pollfd>& watched) const {
  if (output_.reader) watched.push_back({.fd = output_.reader.get(), .events = POLLIN});
}

std::string WatchedChild::read_output() {
  std::string text;
  std::array<char, 4096> piece{};
  while (output_.reader && text.size() < kMostAtOnce) {
    const ssize_t count = ::read(output_.reader.get(), piece.data(), piece.size());
    if (count == 0) output_.reader.close();
    if (count <= 0) break;
    text.append(piece.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::vector<Frame> WatchedChild::news() {
  // The status is taken first: whatever a dead child wrote is in the pipe by then.
  const std::optional<ExitStatus> ended = status_ ? std::nullopt : child_.status();
  std::vector<Frame> frames;
  if (std::string text = read_output(); !text.empty()) {
    frames.push_back(encode(Output{std::move(text)}, rank_));
  }
  if (ended) {
    status_ = ended;
    Exited exited{.status = *ended};
    exited.out_of_memory =
        ended->signal == SIGKILL && cgroup_.memory_kills() > memory_kills_before_;
    if (exited.out_of_memory) exited.memory_limit = cgroup_.memory_limit();
    frames.push_back(encode(exited, rank_));
  }
  return frames;
}

}  // namespace gpurun
