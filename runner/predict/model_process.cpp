#include "runner/predict/model_process.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "common/text/formatting.h"
#include "runner/agent/loop_clock.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"
#include "runner/launch/trainer_launch.h"
#include "runner/supervise/exit_text.h"

namespace gpurun {
namespace {

constexpr const char* kTrainer = "gpurun-trainer";
constexpr std::chrono::seconds kEndTimeout{2};

}  // namespace

ModelProcess::ModelProcess() : ModelProcess(make_socket_pair()) {}

// What a library prints must not end up among the predictions.
ModelProcess::ModelProcess(SocketPair sockets)
    : child_({.words = {find_trainer().string(), std::string(kPredictionMode)},
              .environment = {unbound_threads()}},
             {.input = sockets.theirs.get(), .output = STDERR_FILENO, .own_session = true}),
      channel_(std::in_place, std::move(sockets.ours)) {}

ModelProcess::~ModelProcess() {
  channel_.reset();  // Hanging up is the order to release the device.
  if (!busy_) static_cast<void>(child_.wait(kEndTimeout));
}

void ModelProcess::open(OpenModel model) { channel_->send(encode(std::move(model))); }

void ModelProcess::report_end() {
  const ExitStatus status = child_.wait(kEndTimeout).value_or(ExitStatus{});
  throw Error({.fault = Fault::peer_lost,
               .where = kTrainer,
               .cause = status.signal != 0
                            ? "it was ended by " + signal_name(status.signal)
                            : fmt::format("it ended with exit code {}", status.code)});
}

std::vector<float> ModelProcess::compute(Compute request, std::chrono::duration<double> timeout,
                                         const std::function<void(const Notice&)>& fell_back) {
  busy_ = true;
  channel_->send(encode(std::move(request)));
  for (LoopClock clock; clock.now() < timeout; clock.tick()) {
    std::vector<pollfd> watched;
    channel_->watch(watched);
    wait_for(watched, kHeartbeatInterval);
    for (Frame& frame : channel_->exchange()) {
      if (frame.holds<Failed>()) throw Error(decode<Failed>(std::move(frame)).diagnoses);
      if (frame.holds<FellBack>()) {
        fell_back(decode<FellBack>(std::move(frame)).notice);
        continue;
      }
      const std::string bytes = decode<Computed>(std::move(frame)).outputs;
      std::vector<float> outputs(bytes.size() / sizeof(float));
      std::memcpy(outputs.data(), bytes.data(), outputs.size() * sizeof(float));
      busy_ = false;
      return outputs;
    }
    if (channel_->ended()) report_end();
  }
  throw Error({.fault = Fault::peer_lost,
               .where = kTrainer,
               .cause = "it gave no answer within " + format_seconds(timeout.count())});
}

}  // namespace gpurun
