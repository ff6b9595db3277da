// The operations that read the batch's records.
#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/load_arguments.h"

namespace gpurun::cuda {
namespace {

static_assert(kernel::LoadTokens::kMarked == kMarked);

template <typename Op>
kernel::Field field_of(const Op& o, const Binding& b) {
  kernel::Field field{.feed = b.feed,
                      .rows = narrow(o.rows),
                      .offset = narrow(o.offset),
                      .record_bytes = narrow(o.record_bytes)};
  if constexpr (requires { o.targets; }) {
    field.targets = b.at<unsigned>(o.targets);
    field.target_count = narrow(o.format.targets);
  }
  return field;
}

}  // namespace

void bind_operation(const op::LoadBatch& o, Binding& b) {
  const kernel::LoadBatch load{.field = field_of(o, b),
                               .x = b.reals(o.x),
                               .values = narrow(o.format.values),
                               .slots = narrow(o.format.slots),
                               .width = narrow(o.format.width),
                               .value_bytes = narrow(value_bytes(o.format.encoding)),
                               .augmentation = o.augmentation};
  if (o.augmentation.crop < 1 || o.scaling.channels > 0) {
    b.launch_threads(kernel::LoadImages{load, o.scaling}, b.count(o.x));
  } else {
    b.launch_threads(load, b.count(o.x));
  }
}

void bind_operation(const op::Offsets& o, Binding& b) {
  b.launch_threads(kernel::Offsets{field_of(o, b), b.at<unsigned>(o.y), narrow(o.length)},
                   kernel::kThreads);
}

void bind_operation(const op::LoadTokens& o, Binding& b) {
  b.launch_threads(kernel::LoadTokens{.field = field_of(o, b),
                                      .offsets = b.at<unsigned>(o.offsets),
                                      .y = b.at<int>(o.y),
                                      .tokens = narrow(o.tokens),
                                      .padding_id = static_cast<int>(o.padding_id),
                                      .shared = narrow(o.shared),
                                      .marks = o.part == op::LoadTokens::Part::mark,
                                      .positions = o.part == op::LoadTokens::Part::position,
                                      .next = o.part == op::LoadTokens::Part::next,
                                      .indices = o.part == op::LoadTokens::Part::index,
                                      .slots = o.part == op::LoadTokens::Part::slot,
                                      .continues = o.continues},
                   o.tokens);
}

void bind_operation(const op::Partition& o, Binding& b) {
  b.launch_threads(kernel::Partition{b.at<int>(o.keys), b.at<int>(o.order), b.at<int>(o.sorted),
                                     narrow(o.count)},
                   kernel::kThreads);
}

}  // namespace gpurun::cuda
