#pragma once

#include <thread>

#include "tests/simulated_gpu/driver/streams.h"

namespace gpurun::simulated_driver {

/// One stream capture, from its beginning until the last event that was recorded in it goes.
struct Capture {
  /// Fails if an earlier call has spoilt the capture.
  void check() const {
    if (spoilt) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }

  /// Refuses the call, and so the whole capture.
  [[noreturn]] void spoil(CUresult status, std::string_view rule) {
    spoilt = true;
    refuse(status, rule);
  }

  std::vector<Stream*> streams;  // The first began it. Empty once it has ended.
  std::thread::id thread;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::vector<Task> nodes;  // Whose `after` holds indices of earlier nodes.
  bool spoilt = false;
};

void add_node(Stream& stream, std::shared_ptr<const Job> job);

/// Makes a stream wait for nodes of a capture, which draws it into that capture.
void join(Stream& stream, const std::shared_ptr<Capture>& capture, const TaskIds& nodes);

/// For calls that allocate or wait, which a graph could not replay.
void forbid_during_capture();

/// For any use of the legacy stream, whose work would be missing from the graph.
void forbid_legacy_stream(const Context& context);

}  // namespace gpurun::simulated_driver
