#pragma once

#include <vector>

#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/task.h"
#include "trainer/backend/cuda/waiter.h"

namespace gpurun::cuda {

using Graph = UniqueHandle<GraphExecHandle>;

/// Records what the tasks queue on `stream`, and runs none of it. Throws an Error if it cannot.
[[nodiscard]] Graph record_graph(const std::vector<Task>& tasks, const Stream& stream);
void launch_graph(const Graph& graph, const Stream& stream);

/// The seconds that the GPU takes for a task. In a graph, the host's time to launch it does not
/// count. The task runs several times, and must have run before.
[[nodiscard]] double time_task(const Task& task, const Stream& stream, Waiter& waiter,
                               bool in_graph);

}  // namespace gpurun::cuda
