#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/decoder_arguments.h"

namespace gpurun::cuda {

void bind_operation(const op::Multiply& o, Binding& b) {
  const std::int64_t count = b.count(o.y);
  b.launch_values(kernel::Multiply{b.reals(o.a), b.reals(o.b), b.reals(o.y), narrow(count), o.gain},
                  count, count);
}

void bind_operation(const op::Rotate& o, Binding& b) {
  b.launch_threads(kernel::Rotate{.x = b.reals(o.x),
                                  .y = b.reals(o.y),
                                  .positions = b.at<unsigned>(o.positions),
                                  .table = b.at(o.table),
                                  .tokens = narrow(o.tokens),
                                  .heads = narrow(o.heads),
                                  .half = narrow(o.head_size / 2),
                                  .sign = o.backward ? -1.0F : 1.0F},
                   b.count(o.y) / 2);
}

void bind_operation(const op::AttendCached& o, Binding& b) {
  const op::Attention& a = o.attention;
  const kernel::Cache cache{
      b.feed,         b.at(o.cache),   b.at(o.scores),      narrow(a.tokens),
      narrow(o.room), narrow(a.heads), narrow(a.key_heads), narrow(a.head_size)};
  const auto rows_of = [&](const op::Columns& x) {
    return kernel::Rows{b.reals(x.tensor), nullptr, narrow(x.first), narrow(x.stride)};
  };
  b.launch_threads(kernel::CacheTokens{cache, rows_of(a.k), rows_of(a.v)},
                   a.tokens * a.key_heads * a.head_size);
  b.launch_threads(kernel::ScoreCache{cache, rows_of(a.q), a.scale}, b.count(o.scores));
  b.launch_threads(kernel::MixCache{cache, b.reals(o.y)}, b.count(o.y));
}

}  // namespace gpurun::cuda
