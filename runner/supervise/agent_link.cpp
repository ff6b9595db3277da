#include "runner/supervise/agent_link.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <csignal>
#include <utility>

#include "common/core/files.h"
#include "common/core/version.h"
#include "common/protocol/messages.h"
#include "runner/agent/awake_clock.h"
#include "runner/agent/scratch_folder.h"
#include "runner/devices/system_file.h"
#include "runner/launch/descendants.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kSilencePatience{30};
constexpr std::chrono::seconds kClosingPatience{2};
constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
constexpr std::size_t kComplaintBytes = 2048;

/// Checkpoints come through it. Where the system refuses, only speed is lost.
Pipe make_wide_pipe() {
  Pipe pipe = make_pipe();
  ::fcntl(pipe.reader.get(), F_SETPIPE_SZ, 256 << 10);
  return pipe;
}

}  // namespace

AgentLink::AgentLink(const Command& command, std::optional<Remote> remote)
    : AgentLink(command, std::move(remote), make_pipe(), make_wide_pipe()) {}

// The agent outlives a killed supervisor by a moment, to clean up after it. A signal to a whole
// batch job or service must not cut the line before the last checkpoint has come over it.
AgentLink::AgentLink(const Command& command, std::optional<Remote> remote, Pipe to_agent,
                     Pipe from_agent)
    : remote_(std::move(remote)),
      strangers_(remote_ ? std::vector<pid_t>{} : descendants_of(::getpid())),
      complaints_(remote_ ? make_pipe() : Pipe{}),
      agent_(command, {.input = to_agent.reader.get(),
                       .output = from_agent.writer.get(),
                       .errors = complaints_.writer.get(),
                       .own_session = true,
                       .dies_with_parent = false,
                       .deaf = remote_.has_value()}),
      channel_(std::in_place, std::move(from_agent.reader), std::move(to_agent.writer)) {
  adopt_orphans();
  if (!remote_) return;
  complaints_.writer.close();
  make_nonblocking(complaints_.reader.get());
  channel_->skip_preamble();
}

AgentLink::~AgentLink() {
  try {
    close(kClosingPatience);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `agent_` still kills it.
  }
}

std::string AgentLink::complaint() {
  keep_end(complaints_end_, read_available(complaints_.reader, kPieceBytes), kComplaintBytes);
  std::erase(complaints_end_, '\r');
  const std::vector<std::string_view> lines = split(complaints_end_, '\n');
  return lines.empty() ? "" : std::string(lines.back());
}

void AgentLink::lose(const std::string& cause) {
  const std::string said = complaint();
  throw Error(Diagnosis{.fault = Fault::peer_lost,
                        .where = remote_ ? remote_->host : "gpurun's agent",
                        .cause = said.empty() ? cause : fmt::format("{} ({})", cause, said)});
}

bool AgentLink::listen() {
  if (check_) check_();
  std::vector<pollfd> watched;
  channel().watch(watched);
  wait_for(watched, kPulse);
  std::vector<Frame> frames = channel().exchange();
  for (Frame& frame : frames) {
    if (frame.holds<Failed>()) throw Error(decode<Failed>(std::move(frame)).diagnoses);
    if (frame.holds<Greeting>()) {
      greeting_ = decode<Greeting>(std::move(frame));
    } else if (frame.holds<Surveyed>()) {
      survey_ = decode<Surveyed>(std::move(frame)).survey;
    } else if (frame.holds<Signalled>()) {
      signal_ = decode<Signalled>(std::move(frame)).signal;
    } else if (frame.holds<Wanted>()) {
      wanted_ = decode<Wanted>(std::move(frame));
    } else if (frame.holds<Supplied>()) {
      supplied_ = decode<Supplied>(std::move(frame));
    } else if (frame.holds<Inspected>() || frame.holds<PortReserved>()) {
      answer_ = std::move(frame);
    }
  }
  return channel().take_transit() || !frames.empty();
}

const Greeting& AgentLink::greeting() {
  for (AwakeClock clock; !greeting_; clock.tick()) {
    static_cast<void>(listen());
    if (greeting_) break;
    if (channel().ended())
      lose(remote_ ? "cannot be reached" : "ended before it had probed the host");
    // The hosts are waited for in turn, so each one's time runs from its start.
    if (remote_ && std::chrono::steady_clock::now() - started_ > remote_->patience) {
      lose(fmt::format("did not answer within {} s", remote_->patience.count()));
    }
    if (!remote_ && clock.now() > kSilencePatience) {
      lose(fmt::format("did not probe the host within {} s", kSilencePatience.count()));
    }
  }
  if (greeting_->version != version()) {
    throw Error(Diagnosis{
        .fault = Fault::missing_resource,
        .where = remote_ ? remote_->host : greeting_->host.name,
        .cause = fmt::format("its gpurun is {}, but this is {}", greeting_->version, version()),
        .remedy = "install the same release everywhere"});
  }
  return *greeting_;
}

void AgentLink::await(const char* activity, const std::function<bool()>& done) {
  static_cast<void>(greeting());
  AwakeClock::Duration heard{};
  for (AwakeClock clock; !done(); clock.tick()) {
    if (channel().ended() || clock.now() - heard > kSilencePatience) {
      lose(fmt::format("{} while it {}", channel().ended() ? "ended" : "fell silent", activity));
    }
    if (listen()) heard = clock.now();
  }
}

void AgentLink::request_survey(SurveyRequest request) {
  survey_.reset();
  channel().send(encode(std::move(request)));
}

const GpuSurvey& AgentLink::survey() {
  while (!survey_) await("tested the GPUs", [&] { return survey_.has_value(); });
  return *survey_;
}

void AgentLink::request_supply(Supply supply) { channel().send(encode(std::move(supply))); }

const Supplied& AgentLink::supplied(const std::filesystem::path& store,
                                    const std::function<void(const std::string&)>& wanted) {
  await("prepared the data", [&] { return supplied_ || wanted_; });
  if (const std::optional<Wanted> wish = std::exchange(wanted_, std::nullopt)) {
    wanted(wish->reason);
    const MappedFile file(store, Fault::system);
    std::string_view rest = file.text();
    await("received the data", [&] {
      if (channel().is_behind() || channel().ended()) return false;
      do {
        Piece piece{.bytes = std::string(rest.substr(0, kPieceBytes)),
                    .last = rest.size() <= kPieceBytes};
        rest.remove_prefix(piece.bytes.size());
        channel().send(encode(std::move(piece)));
      } while (!rest.empty() && !channel().is_behind());
      return rest.empty();
    });
  }
  while (!supplied_) await("received the data", [&] { return supplied_.has_value(); });
  return *supplied_;
}

Frame AgentLink::ask(Frame request, const char* activity) {
  answer_.reset();
  channel().send(std::move(request));
  while (!answer_) await(activity, [&] { return answer_.has_value(); });
  return *answer_;
}

Inspected AgentLink::inspect(ProgramLaunch launch) {
  return decode<Inspected>(ask(encode(Inspect{std::move(launch)}), "looked for the program"));
}

int AgentLink::reserve_port(int wish) {
  return decode<PortReserved>(ask(encode(ReservePort{wish}), "looked for a port")).port;
}

void AgentLink::close(std::chrono::milliseconds patience) {
  if (std::exchange(closed_, true)) return;
  hang_up();
  if (!agent_.wait(patience)) {
    if (remote_) ::kill(-agent_.pid(), SIGKILL);  // With ssh goes its proxy.
    kill_and_reap(agent_.pid());
  }
  if (remote_) return;
  // What a dead agent has left running now belongs to this process.
  kill_descendants(strangers_);
  if (greeting_) remove_if_abandoned(greeting_->site.scratch);
}

Command local_agent_command() { return {.words = {this_program().string(), "agent"}}; }

}  // namespace gpurun
