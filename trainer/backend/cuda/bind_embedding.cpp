// An embedding, and its gradient. Apart from clearing the result, that costs by the tokens.
#include <algorithm>
#include <utility>

#include "trainer/backend/cuda/binding.h"

namespace gpurun::cuda {
namespace {

using kernel::Wide;

constexpr std::int64_t kPiece = kernel::SumTokens::kPiece;

/// Two lists of keys, and two of carried rows; each launch reads one and writes the other.
struct Scratch {
  Scratch(std::int64_t tokens, std::int64_t size)
      : key_bytes(round_up(tokens * std::int64_t{sizeof(Wide)}, kAlignment)),
        row_bytes(
            tokens > kPiece
                ? round_up(divide_up(tokens, kPiece) * size * bytes_of(DType::f32), kAlignment)
                : 0) {}

  [[nodiscard]] std::int64_t bytes() const { return 2 * (key_bytes + row_bytes); }

  std::int64_t key_bytes;
  std::int64_t row_bytes;
};

/// Adds the rows of `count` tokens from `first` on to the table, or with nothing yet in it, stores
/// them there.
void sum_tokens(const op::EmbedBackward& o, std::int64_t first, std::int64_t count, bool accumulate,
                Binding& b) {
  const Scratch scratch(count, o.size);
  auto* keys = b.workspace.pointer<Wide>();
  auto* other_keys = b.workspace.pointer<Wide>(scratch.key_bytes);
  auto* carried = b.workspace.pointer<float>(2 * scratch.key_bytes);
  auto* other_carried = b.workspace.pointer<float>(2 * scratch.key_bytes + scratch.row_bytes);

  b.launch_threads(kernel::SortTokens{b.at<int>(o.ids), keys, narrow(first), narrow(count)}, count);
  for (std::int64_t run = kernel::kThreads; run < count; run *= kernel::MergeTokens::kWays) {
    b.launch_threads(kernel::MergeTokens{keys, other_keys, narrow(count), narrow(run)}, count);
    std::swap(keys, other_keys);
  }
  for (kernel::Reals rows = b.reals(o.dy);; accumulate = true) {
    const std::int64_t pieces = divide_up(count, kPiece);
    b.launch_values(kernel::SumTokens{.keys = keys,
                                      .rows = rows,
                                      .table = b.at(o.dtable),
                                      .carried_keys = other_keys,
                                      .carried_rows = pieces > 1 ? carried : nullptr,
                                      .count = narrow(count),
                                      .size = narrow(o.size),
                                      .accumulate = accumulate},
                    pieces * o.size, o.size);
    if (pieces == 1) return;
    count = pieces;
    rows = {.data = carried};
    std::swap(keys, other_keys);
    std::swap(carried, other_carried);
  }
}

}  // namespace

void bind_operation(const op::Embed& o, Binding& b) {
  b.launch_values(kernel::Embed{.ids = b.at<int>(o.ids),
                                .table = b.reals(o.table),
                                .y = b.reals(o.y),
                                .tokens = narrow(o.tokens),
                                .size = narrow(o.size)},
                  b.count(o.y), o.size);
}

void bind_operation(const op::EmbedBackward& o, Binding& b) {
  if (!o.accumulate) b.clear(b.at(o.dtable), b.program[o.dtable].bytes());
  std::int64_t at_once = o.tokens;
  while (Scratch(at_once, o.size).bytes() > b.workspace.size()) at_once = divide_up(at_once, 2);
  for (std::int64_t first = 0; first < o.tokens; first += at_once)
    sum_tokens(o, first, std::min(at_once, o.tokens - first), o.accumulate || first > 0, b);
}

}  // namespace gpurun::cuda
