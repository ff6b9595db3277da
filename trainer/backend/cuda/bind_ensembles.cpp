#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/ensemble_arguments.h"

namespace gpurun::cuda {
namespace {

kernel::BinnedInputs binned(const op::BinnedInputs& in, const Binding& b) {
  return {.x = b.at(in.x),
          .knots = b.at(in.knots),
          .gates = b.at(in.gates),
          .rows = narrow(in.rows),
          .width = narrow(in.width),
          .numbers = narrow(in.numbers),
          .bins = narrow(in.bins),
          .features = narrow(in.features())};
}

}  // namespace

void bind_operation(const op::Bins& o, Binding& b) {
  b.launch_threads(kernel::Bins{binned(o.inputs, b), b.reals(o.y)}, b.count(o.y));
}

void bind_operation(const op::BinsBackward& o, Binding& b) {
  b.launch_threads(kernel::BinsBackward{b.feed, binned(o.inputs, b), b.reals(o.dy), b.at(o.dgates),
                                        o.penalty, o.accumulate},
                   o.inputs.width * kernel::kThreads);
}

void bind_operation(const op::Average& o, Binding& b) {
  b.launch_threads(kernel::Average{b.at(o.x), b.at(o.y), narrow(o.rows), narrow(o.members),
                                   narrow(o.outputs), o.mean, o.kind},
                   o.rows);
}

void bind_operation(const op::DevianceGradient& o, Binding& b) {
  const std::int64_t count = b.count(o.dx);
  b.launch_threads(kernel::DevianceGradient{b.feed, b.at(o.x), b.at(o.targets), b.reals(o.dx),
                                            narrow(count), o.mean},
                   count);
}

void bind_operation(const op::UpdateAverage& o, Binding& b) {
  const std::int64_t count = b.count(o.average);
  b.launch_values(kernel::UpdateAverage{b.feed, b.at(o.weights), b.at(o.average),
                                        static_cast<kernel::Wide>(count)},
                  count, count);
}

}  // namespace gpurun::cuda
