#pragma once

#include <chrono>
#include <deque>
#include <utility>

#include "common/protocol/channel.h"
#include "trainer/probe/messages.h"

namespace gpurun::probe {

/// The process that started this one. It holds every deadline, and this process dies with it.
class Parent {
 public:
  explicit Parent(Descriptor socket) : channel_(std::move(socket)) {}

  /// The message is out before the next call can hang or abort.
  template <typename Message>
  void tell(Message message) {
    channel_.send(encode(std::move(message)));
    channel_.flush(std::chrono::seconds(10));
  }
  /// The next frame. Ends the process if the parent hangs up first.
  [[nodiscard]] Frame hear();
  /// Passes the time, with the same proviso.
  void pause(std::chrono::milliseconds time);
  /// Reports a failure and ends the process, leaving the GPU for the driver to clear.
  [[noreturn]] void give_up(Refused refused);

 private:
  Channel channel_;
  std::deque<Frame> heard_;
};

}  // namespace gpurun::probe
