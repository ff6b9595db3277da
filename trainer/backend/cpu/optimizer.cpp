#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/optimizer_constants.h"

namespace gpurun::cpu {
namespace {

struct Buffers {
  Index count;
  const float* gradients;
  float* weights;
  float* first;
  float* second;
};

/// One pass over the weights, the gradients and the moments.
template <OptimizerKind Kind, bool HasFirst>
void update_all(const Buffers& b, const math::OptimizerConstants& rule, const StepParams& params,
                float clip) {
  constexpr bool kHasSecond = OptimizerConfig{Kind}.has_second_moment();
  parallel_for(b.count, 4, [=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const math::WeightAndMoments next = math::update(
          Kind, rule, params,
          {b.weights[i], HasFirst ? b.first[i] : 0.0F, kHasSecond ? b.second[i] : 0.0F},
          b.gradients[i] * clip);
      b.weights[i] = next.weight;
      if constexpr (HasFirst) b.first[i] = next.first;
      if constexpr (kHasSecond) b.second[i] = next.second;
    }
  });
}

using UpdateLoop = decltype(&update_all<OptimizerKind::sgd, false>);

UpdateLoop choose_loop(const OptimizerConfig& rule) {
  using enum OptimizerKind;
  const bool momentum = rule.has_first_moment();
  switch (rule.kind) {
    case sgd:
      return momentum ? update_all<sgd, true> : update_all<sgd, false>;
    case rmsprop:
      return momentum ? update_all<rmsprop, true> : update_all<rmsprop, false>;
    case adam:
      return update_all<adam, true>;
    case adamw:
      break;
  }
  return update_all<adamw, true>;
}

}  // namespace

Task make_task(const op::Update& o, const Binding& binding) {
  const Buffers buffers{.count = binding.program[o.weights].count,
                        .gradients = binding.at(o.gradients),
                        .weights = binding.at(o.weights),
                        .first = binding.at(o.first_moment),
                        .second = binding.at(o.second_moment)};
  const auto* squared_norm = binding.at<double>(o.squared_norm);
  return [=, loop = choose_loop(o.rule), rule = constants_of(o.rule)](const Batch& batch) {
    const float clip =
        squared_norm != nullptr ? math::clip_factor(o.clip_norm, *squared_norm) : 1.0F;
    loop(buffers, rule, batch.params, clip);
  };
}

}  // namespace gpurun::cpu
