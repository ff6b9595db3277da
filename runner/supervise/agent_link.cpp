#include "runner/supervise/agent_link.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <csignal>
#include <utility>

#include "common/core/files.h"
#include "common/core/version.h"
#include "common/protocol/messages.h"
#include "runner/agent/loop_clock.h"
#include "runner/agent/scratch_folder.h"
#include "runner/devices/system_file.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_tree.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kSilenceTimeout{30};
constexpr std::chrono::seconds kCloseTimeout{2};
constexpr std::size_t kChunkBytes = std::size_t{1} << 20U;
constexpr std::size_t kErrorsEndBytes = 2048;

/// Checkpoints come through it. Where the system refuses, only speed is lost.
Pipe make_wide_pipe() {
  Pipe pipe = make_pipe();
  ::fcntl(pipe.reader.get(), F_SETPIPE_SZ, 256 << 10);
  return pipe;
}

}  // namespace

AgentLink::AgentLink(const ProcessSpec& command, std::optional<Remote> remote)
    : AgentLink(command, std::move(remote), make_pipe(), make_wide_pipe()) {}

// The agent outlives a killed supervisor by a moment, to clean up after it. A signal to a whole
// batch job or service must not cut the line before the last checkpoint has come over it.
AgentLink::AgentLink(const ProcessSpec& command, std::optional<Remote> remote, Pipe to_agent,
                     Pipe from_agent)
    : remote_(std::move(remote)),
      strangers_(remote_ ? std::vector<pid_t>{} : descendants_of(::getpid())),
      errors_(remote_ ? make_pipe() : Pipe{}),
      agent_(command, {.input = to_agent.reader.get(),
                       .output = from_agent.writer.get(),
                       .errors = errors_.writer.get(),
                       .own_session = true,
                       .dies_with_parent = false,
                       .blocks_stop_signals = remote_.has_value()}),
      channel_(std::in_place, std::move(from_agent.reader), std::move(to_agent.writer)) {
  adopt_orphans();
  if (!remote_) return;
  errors_.writer.close();
  make_nonblocking(errors_.reader.get());
  channel_->skip_preamble();
}

AgentLink::~AgentLink() {
  try {
    close(kCloseTimeout);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `agent_` still kills it.
  }
}

std::string AgentLink::last_error_line() {
  keep_tail(errors_end_, read_available(errors_.reader, kChunkBytes), kErrorsEndBytes);
  std::erase(errors_end_, '\r');
  const std::vector<std::string_view> lines = split(errors_end_, '\n');
  return lines.empty() ? "" : std::string(lines.back());
}

void AgentLink::lose(const std::string& cause) {
  const std::string said = last_error_line();
  throw Error({.fault = Fault::peer_lost,
               .where = remote_ ? remote_->host : "gpurun's agent",
               .cause = said.empty() ? cause : fmt::format("{} ({})", cause, said)});
}

bool AgentLink::listen(std::chrono::milliseconds timeout) {
  if (check_) check_();
  std::vector<pollfd> watched;
  channel().watch(watched);
  wait_for(watched, timeout);
  std::vector<Frame> frames = channel().exchange();
  for (Frame& frame : frames) {
    starting_over_ = starting_over_ && !frame.holds<AgentHello>();
    if (starting_over_) continue;
    if (frame.holds<Failed>()) throw Error(decode<Failed>(std::move(frame)).diagnoses);
    if (frame.holds<AgentHello>()) {
      hello_ = decode<AgentHello>(std::move(frame));
    } else if (frame.holds<Signalled>()) {
      signal_ = decode<Signalled>(std::move(frame)).signal;
    } else {
      Frame& latest = answers_[frame.kind];
      latest = std::move(frame);
    }
  }
  return channel().take_transit() || !frames.empty();
}

const AgentHello& AgentLink::hello() {
  for (LoopClock clock; !hello_; clock.tick()) {
    static_cast<void>(listen());
    if (hello_) break;
    if (channel().ended())
      lose(remote_ ? "cannot be reached" : "ended before it had probed the host");
    // The hosts are waited for in turn, so each one's time runs from its start.
    if (remote_ && std::chrono::steady_clock::now() - started_ > remote_->timeout) {
      lose(fmt::format("did not answer within {} s", remote_->timeout.count()));
    }
    if (!remote_ && clock.now() > kSilenceTimeout) {
      lose(fmt::format("did not probe the host within {} s", kSilenceTimeout.count()));
    }
  }
  if (hello_->version != version()) {
    throw Error(
        {.fault = Fault::missing_resource,
         .where = remote_ ? remote_->host : hello_->host.name,
         .cause = fmt::format("its gpurun is {}, but this is {}", hello_->version, version()),
         .remedy = "install the same release everywhere"});
  }
  return *hello_;
}

void AgentLink::await(const char* activity, const std::function<bool()>& done) {
  static_cast<void>(hello());
  LoopClock::Duration heard{};
  for (LoopClock clock; !done(); clock.tick()) {
    if (channel().ended() || clock.now() - heard > kSilenceTimeout) {
      lose(fmt::format("{} while it {}", channel().ended() ? "ended" : "fell silent", activity));
    }
    if (listen()) heard = clock.now();
  }
}

DataReady AgentLink::data_ready(const std::filesystem::path& store,
                                const std::function<void(const std::string&)>& missing) {
  const auto is_missing = [this] { return answers_.contains(DataMissing::kKind); };
  await("prepared the data", [&] { return is_missing() || answers_.contains(DataReady::kKind); });
  if (is_missing()) {
    missing(receive<DataMissing>("prepared the data").reason);
    const MappedFile file(store, Fault::system);
    std::string_view rest = file.text();
    await("received the data", [&] {
      if (channel().is_behind() || channel().ended()) return false;
      do {
        DataChunk chunk{.bytes = std::string(rest.substr(0, kChunkBytes)),
                        .last = rest.size() <= kChunkBytes};
        rest.remove_prefix(chunk.bytes.size());
        send(std::move(chunk));
      } while (!rest.empty() && !channel().is_behind());
      return rest.empty();
    });
  }
  return receive<DataReady>("received the data");
}

void AgentLink::start_over() {
  starting_over_ = true;
  signal_ = 0;
  answers_.clear();
  send(StartOver{});
}

void AgentLink::await_new_start() {
  // A worker that held much of a GPU's memory takes seconds to die.
  constexpr auto kTimeout = ChildWaiter::kKillTimeout + kCloseTimeout;
  for (LoopClock clock; starting_over_ && !channel().ended() && clock.now() < kTimeout;
       clock.tick()) {
    static_cast<void>(listen());
  }
  if (starting_over_) close({});
}

void AgentLink::close(std::chrono::milliseconds timeout) {
  if (std::exchange(closed_, true)) return;
  hang_up();
  if (!agent_.wait(timeout)) {
    if (remote_) ::kill(-agent_.pid(), SIGKILL);  // With ssh goes its proxy.
    kill_and_reap(agent_.pid());
  }
  if (remote_) return;
  // What a dead agent has left running now belongs to this process.
  std::vector<pid_t> spared = Child::all();
  spared.insert(spared.end(), strangers_.begin(), strangers_.end());
  kill_descendants(spared);
  if (hello_) remove_if_abandoned(hello_->site.scratch);
}

ProcessSpec local_agent_command() { return {.words = {this_program().string(), "agent"}}; }

}  // namespace gpurun
