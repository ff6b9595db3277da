#include "trainer/state/checkpoint_tensors.h"

namespace gpurun {

std::vector<SavedTensor> model_tensors(const Network& network) {
  std::vector<SavedTensor> tensors;
  tensors.reserve(network.parameters.size());
  for (const Parameter& parameter : network.parameters) {
    if (!parameter.is_stored()) continue;
    tensors.push_back({parameter.name, StateBuffer::weights, &parameter});
  }
  return tensors;
}

std::vector<SavedTensor> checkpoint_tensors(const Network& network, const OptimizerConfig& rule,
                                            bool with_best) {
  std::vector<SavedTensor> tensors;
  const auto add = [&](const char* prefix, StateBuffer buffer) {
    const bool has_all = buffer == StateBuffer::weights || buffer == StateBuffer::best_weights;
    for (const Parameter& parameter : network.parameters) {
      if (has_all ? parameter.changes() : parameter.trained())
        tensors.push_back({prefix + parameter.name, buffer, &parameter});
    }
  };
  add("weights/", StateBuffer::weights);
  if (with_best) add("best_weights/", StateBuffer::best_weights);
  if (rule.has_first_moment()) add("first_moment/", StateBuffer::first_moment);
  if (rule.has_second_moment()) add("second_moment/", StateBuffer::second_moment);
  return tensors;
}

}  // namespace gpurun
