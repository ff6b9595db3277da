#pragma once

#include <string>
#include <vector>

#include "trainer/graph/graph.h"

namespace gpurun::graph {

/// Which nodes run, in which direction and in what order.
struct Schedule {
  struct Step {
    int node = 0;
    bool backward = false;
    bool again = false;  ///< Forward, for the second time.
  };

  std::vector<Step> steps;
  std::vector<bool> needs_gradient;  ///< By node.
};

/// Every node, forward.
[[nodiscard]] Schedule forward_only(const Graph& graph);
/// That, and then backward through the nodes that lie between a trained parameter and the output.
/// So the frozen start of a model costs no backward pass.
[[nodiscard]] Schedule with_gradients(const Graph& graph);

/// That, but each block of nodes goes forward once more just before its backward pass. So only the
/// values between the blocks last. A block ends where one value is all that later nodes use, as a
/// transformer's sum of residuals is.
[[nodiscard]] Schedule with_recomputation(const Graph& graph);

/// A line for each step, such as "backward v2 linear".
[[nodiscard]] std::string dump(const Graph& graph, const Schedule& schedule);

}  // namespace gpurun::graph
