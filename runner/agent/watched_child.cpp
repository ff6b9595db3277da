#include "runner/agent/watched_child.h"

#include <csignal>
#include <utility>

#include "common/protocol/channel.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/command_messages.h"
#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

// More than a pipe holds, so a dead child's output is read whole.
constexpr std::size_t kMostAtOnce = std::size_t{2} << 20U;

Child::Options with_streams(Child::Options options, const Pipe& empty, const Pipe& output,
                            const Pipe& errors) {
  if (options.input < 0) options.input = empty.reader.get();
  options.output = output.writer.get();
  options.errors = errors.writer ? errors.writer.get() : options.output;
  return options;
}

}  // namespace

WatchedChild::WatchedChild(const ProcessSpec& command, bool own_session)
    : WatchedChild(command,
                   {.own_session = own_session, .blocks_stop_signals = command.rank == kNoRank},
                   false) {}

WatchedChild::WatchedChild(const ProcessSpec& command, const Child::Options& options, bool apart)
    : rank_(command.rank),
      memory_kills_before_(cgroup_.memory_kills()),
      output_(make_pipe()),
      errors_(apart ? make_pipe() : Pipe{}),
      child_(command, with_streams(options, make_pipe(), output_, errors_)) {
  for (Pipe* pipe : {&output_, &errors_}) {
    pipe->writer.close();
    if (pipe->reader) make_nonblocking(pipe->reader.get());
  }
}

void WatchedChild::watch(std::vector<pollfd>& watched) const {
  for (const Pipe* pipe : {&output_, &errors_}) {
    if (pipe->reader) watched.push_back({.fd = pipe->reader.get(), .events = POLLIN});
  }
}

std::vector<Frame> WatchedChild::take_news(bool only_end) {
  // The status is taken first: whatever a dead child wrote is in the pipe by then.
  const std::optional<ExitStatus> ended = status_ ? std::nullopt : child_.status();
  std::vector<Frame> frames;
  if (only_end && !ended) return frames;
  if (std::string text = read_available(output_.reader, kMostAtOnce); !text.empty()) {
    frames.push_back(encode(Output{std::move(text)}, rank_));
  }
  if (std::string text = read_available(errors_.reader, kMostAtOnce); !text.empty()) {
    frames.push_back(encode(ErrorOutput{std::move(text)}, rank_));
  }
  if (ended) {
    status_ = ended;
    Exited exited{.status = *ended};
    // A shell around the true victim passes its end on as a code.
    exited.out_of_memory =
        ended->shell_code() == 128 + SIGKILL && cgroup_.memory_kills() > memory_kills_before_;
    if (exited.out_of_memory) exited.memory_limit = cgroup_.memory_limit();
    frames.push_back(encode(exited, rank_));
  }
  return frames;
}

}  // namespace gpurun
