#include "runner/agent/probe_process.h"

#include <fmt/core.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

#include "common/text/error_text.h"
#include "runner/devices/system_file.h"
#include "runner/launch/executables.h"
#include "runner/launch/nccl_settings.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

constexpr const char* kTimeoutVariable = "GPURUN_PROBE_TIMEOUT";
/// Starting eight cold GPUs, or compiling the kernels on an old one, takes 10 s or so.
constexpr Seconds kDefaultTimeout{30};
/// For a killed process to go. A driver needs a moment to take its context apart.
constexpr std::chrono::seconds kKillTimeout{3};
constexpr std::size_t kOutputEndBytes = 300;
constexpr std::size_t kReadBytes = std::size_t{256} * 1024;

Seconds timeout_in(const Environment& environment) {
  const std::string text = environment(kTimeoutVariable).value_or("");
  if (text.empty()) return kDefaultTimeout;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  const std::string_view unit = end;
  if (seconds > 0 && seconds < 1e6 && (unit.empty() || unit == "s")) return Seconds(seconds);
  throw Error({.fault = Fault::invalid_job,
               .where = kTimeoutVariable,
               .cause = fmt::format("'{}' is not a positive number of seconds", text),
               .remedy = "set it to a number such as 120, or unset it"});
}

ProbeFailure crash(const ExitStatus& status, const std::string& output) {
  std::string cause = status.signal != 0
                          ? fmt::format("the test crashed: {}", ::strsignal(status.signal))
                          : fmt::format("the test ended with exit code {}", status.code);
  if (const std::vector<std::string_view> lines = split(output, '\n'); !lines.empty()) {
    cause += fmt::format(", after \"{}\"", lines.back());
  }
  return {.kind = ProbeFailure::Kind::crashed, .cause = cause};
}

}  // namespace

ProbeProcess::ProbeProcess(Frame request, const std::vector<EnvVariable>& environment,
                           Seconds timeout)
    : timeout_(timeout) {
  SocketPair line = make_socket_pair();
  channel_.emplace(std::move(line.ours));
  channel_->send(std::move(request));
  Pipe output = make_pipe();
  output_ = std::move(output.reader);
  make_nonblocking(output_.get());
  try {
    ProcessSpec command{.words = {(this_program().parent_path() / "gpurun-probe").string()},
                        .environment = environment};
    drop_nccl_address(command);
    child_ = std::make_unique<Child>(command, Child::Options{.input = line.theirs.get(),
                                                             .output = output.writer.get(),
                                                             .errors = output.writer.get()});
  } catch (const Error& error) {
    if (error.fault() != Fault::missing_resource) throw;
    failure_ = {.kind = ProbeFailure::Kind::not_installed,
                .cause = with_place(error.diagnoses().front())};
    over_ = true;
  }
}

void ProbeProcess::watch(std::vector<pollfd>& watched) const {
  if (over_ || killed_) return;
  channel_->watch(watched);
  if (output_) watched.push_back({.fd = output_.get(), .events = POLLIN});
}

void ProbeProcess::send(Frame frame) {
  if (!over_) channel_->send(std::move(frame));
}

void ProbeProcess::stop() {
  if (over_ || killed_) return;
  if (!child_->status()) ::kill(child_->pid(), SIGKILL);
  killed_ = clock_.now();
}

void ProbeProcess::fail(ProbeFailure failure) {
  if (!killed_) failure_ = std::move(failure);
  stop();
}

std::vector<Frame> ProbeProcess::answers() {
  if (over_) return {};
  clock_.tick();
  // The status is taken first: whatever a dead child wrote has arrived by then.
  const std::optional<ExitStatus> ended = child_->status();
  keep_tail(output_end_, read_available(output_, kReadBytes), kOutputEndBytes);
  std::vector<Frame> frames;
  for (Frame& frame : channel_->exchange()) {
    heard_ = clock_.now();
    if (frame.holds<probe::ProbeError>()) {
      const auto refused = decode<probe::ProbeError>(std::move(frame));
      fail({.kind = refused.wrong ? ProbeFailure::Kind::wrong : ProbeFailure::Kind::refused,
            .status = refused.status,
            .cause = refused.cause});
    } else if (!killed_) {
      frames.push_back(std::move(frame));
    }
  }
  if (ended && *ended != ExitStatus{}) fail(crash(*ended, output_end_));
  if (!ended && clock_.now() - heard_ > timeout_) {
    fail({.kind = ProbeFailure::Kind::timed_out,
          .cause = fmt::format("no answer came within {:g} s", timeout_.count())});
  }
  over_ = ended || (killed_ && clock_.now() - *killed_ > kKillTimeout);
  if (over_) {
    // Its owner's end would wait for it again. It dies as soon as the kernel lets it.
    if (!ended) std::ignore = child_.release();
    channel_.reset();
    output_.close();
  }
  return frames;
}

Probes::Probes(std::vector<EnvVariable> environment)
    : variables_(std::move(environment)), timeout_(timeout_in(this->environment())) {}

ProbeProcess& Probes::start(Frame request, const std::vector<EnvVariable>& more) {
  std::vector<EnvVariable> variables = variables_;
  variables.insert(variables.end(), more.begin(), more.end());
  return processes_.emplace_back(std::move(request), variables, timeout_);
}

void Probes::watch(std::vector<pollfd>& watched) const {
  for (const ProbeProcess& process : processes_) process.watch(watched);
}

void Probes::stop() {
  for (ProbeProcess& process : processes_) process.stop();
}

Environment Probes::environment() const {
  return [values = overlay(own_environment(), variables_)](const std::string& name) {
    const auto found = values.find(name);
    return found != values.end() ? std::optional(found->second) : std::nullopt;
  };
}

}  // namespace gpurun
