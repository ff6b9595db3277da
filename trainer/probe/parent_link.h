#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <deque>
#include <utility>
#include <vector>

#include "common/protocol/channel.h"
#include "trainer/probe/messages.h"

namespace gpurun::probe {

/// The process that started this one. It holds every deadline, and this process dies with it.
class ParentLink {
 public:
  explicit ParentLink(Descriptor socket) : channel_(std::move(socket)) {}

  /// The message is out before the next call can hang or abort.
  template <typename Message>
  void send(Message message) {
    channel_.send(encode(std::move(message)));
    channel_.flush(std::chrono::seconds(10));
  }
  /// The next frame. Ends the process if the parent hangs up first.
  [[nodiscard]] Frame receive() {
    while (received_.empty()) pause(std::chrono::seconds(1));
    Frame frame = std::move(received_.front());
    received_.pop_front();
    return frame;
  }
  /// Passes the time, with the same proviso.
  void pause(std::chrono::milliseconds time) {
    if (channel_.ended()) ::_exit(EXIT_SUCCESS);
    std::vector<pollfd> watched;
    channel_.watch(watched);
    wait_for(watched, time);
    for (Frame& frame : channel_.exchange()) received_.push_back(std::move(frame));
  }
  /// Reports a failure and ends the process, leaving the GPU for the driver to clear.
  [[noreturn]] void fail(ProbeError refused) {
    send(std::move(refused));
    ::_exit(EXIT_FAILURE);
  }

 private:
  Channel channel_;
  std::deque<Frame> received_;
};

}  // namespace gpurun::probe
