#pragma once

#include <poll.h>

#include <chrono>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/core/descriptor.h"
#include "common/protocol/frame.h"

namespace gpurun {

/// Frames in both directions over a socket or two pipes. Only `flush` ever waits: the owner polls
/// what `watch` lists, then calls `exchange`.
class Channel {
 public:
  explicit Channel(Descriptor socket);
  /// Over pipes, the process must ignore SIGPIPE.
  Channel(Descriptor input, Descriptor output);

  /// As in `FrameReader`.
  void skip_preamble() { reader_.skip_preamble(); }

  /// Queues the frame and writes what the peer has room for. A peer that is gone is no error.
  void send(Frame frame);
  /// Writes what is queued, and returns the frames that have arrived.
  [[nodiscard]] std::vector<Frame> exchange();
  /// Waits until all is written, or the peer is gone or has taken nothing for `timeout`.
  void flush(std::chrono::milliseconds timeout);

  void watch(std::vector<pollfd>& watched) const;
  /// Whether the peer has closed its end, and all that it sent has been returned.
  [[nodiscard]] bool ended() const { return ended_; }
  /// Whether the peer has yet to take some of what was sent.
  [[nodiscard]] bool is_behind() const { return !queued_.empty(); }
  [[nodiscard]] std::size_t backlog_bytes() const { return backlog_; }
  /// Whether, since the last call, a frame has moved that is still on its way in either direction.
  /// That is a sign of life, and holds up all frames behind it.
  [[nodiscard]] bool take_transit() { return std::exchange(in_transit_, false); }

 private:
  [[nodiscard]] int output() const { return output_ ? output_.get() : input_.get(); }
  void write_queued();

  Descriptor input_;
  Descriptor output_;  ///< None for a socket.
  FrameReader reader_;
  std::deque<std::string> queued_;
  std::size_t written_ = 0;  ///< Of the queue's first piece.
  std::size_t backlog_ = 0;
  bool in_transit_ = false;
  bool ended_ = false;
};

void make_nonblocking(int descriptor);

/// Returns when a descriptor is ready, a signal arrives or the time is over.
void wait_for(std::span<pollfd> watched, std::chrono::milliseconds timeout);

}  // namespace gpurun
