#pragma once

#include "tests/simulated_gpu/driver/scheduler.h"

namespace gpurun::simulated_driver {

struct Capture;

/// `legacy` is a context's default stream, with which the `blocking` ones take turns.
enum class StreamKind { legacy, blocking, non_blocking };

struct Stream {
  static constexpr std::string_view kKind = "stream";

  Context* context = nullptr;
  StreamKind kind = StreamKind::non_blocking;
  int lane = 0;
  TaskIds tail;  // What the next task follows.
  std::shared_ptr<Capture> capture;
  TaskIds captured_tail;  // Under capture: the nodes that the next node follows.
};

/// A stream of the current context that work can be issued to.
[[nodiscard]] Stream& usable_stream(CUstream handle);

/// Null for a default stream, and for a handle that is not a stream's.
[[nodiscard]] Stream* created_stream(CUstream handle);

/// Adds a job to the stream, or to its capture.
void issue(Stream& stream, Job job);

/// Adds a point that follows the stream's work and `others`, outside any capture.
TaskId add_point(Stream& stream, const TaskIds& others = {});

}  // namespace gpurun::simulated_driver
