#include "trainer/backend/cuda/graph_capture.h"

#include <algorithm>

namespace gpurun::cuda {

Graph record_graph(const std::vector<Task>& tasks, const Stream& stream) {
  const Driver& api = driver();
  if (api.cuGraphInstantiateWithFlags == nullptr) {
    throw Error({.cause = "the driver is older than CUDA 11.4"});
  }
  // Thread-local mode leaves the libraries' own threads free to call CUDA meanwhile.
  check(api.cuStreamBeginCapture_v2(stream.get(), kCU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "start recording");
  GraphHandle handle = nullptr;
  try {
    for (const Task& task : tasks) task();
  } catch (const Error&) {
    if (api.cuStreamEndCapture(stream.get(), &handle) == kCUDA_SUCCESS) api.cuGraphDestroy(handle);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &handle), "record a graph");
  const UniqueHandle<GraphHandle> graph(handle, {api.cuGraphDestroy});
  GraphExecHandle ready = nullptr;
  check(api.cuGraphInstantiateWithFlags(&ready, handle, 0), "prepare a graph");
  return {ready, {api.cuGraphExecDestroy}};
}

void launch_graph(const Graph& graph, const Stream& stream) {
  check(driver().cuGraphLaunch(graph.get(), stream.get()), "replay a graph");
}

double time_task(const Task& task, const Stream& stream, Waiter& waiter, bool in_graph) {
  // A graph's own launch takes some microseconds, so a short task is repeated within it.
  constexpr double kShort = 100e-6;
  constexpr int kRepeats = 8;
  const Event start = make_timing_event();
  const Event end = make_timing_event();
  // The better of two, since a graph's first launch also uploads it.
  const auto seconds_each = [&](int repeats) {
    const std::vector tasks(static_cast<std::size_t>(repeats), task);
    const Graph graph = in_graph ? record_graph(tasks, stream) : Graph{};
    const auto seconds = [&] {
      record(start, stream);
      if (graph) {
        launch_graph(graph, stream);
      } else {
        for (const Task& each : tasks) each();
      }
      record(end, stream);
      waiter.wait(end);
      return seconds_between(start, end) / repeats;
    };
    return std::min({seconds(), seconds()});
  };
  const double once = seconds_each(1);
  return once < kShort ? seconds_each(kRepeats) : once;
}

}  // namespace gpurun::cuda
