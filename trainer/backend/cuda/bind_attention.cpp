// Attention: by cuDNN where that applies and has a plan, else by batched matmuls on tensor cores,
// else by the project's kernels.
#include <fmt/core.h>

#include <utility>

#include "trainer/backend/attention_limits.h"
#include "trainer/backend/cuda/algorithm_selector.h"
#include "trainer/backend/cuda/attention_binding.h"
#include "trainer/backend/cuda/attention_by_matmuls.h"
#include "trainer/backend/cuda/cudnn.h"

namespace gpurun::cuda {
namespace {

/// The grid has room for any offsets, so a recorded graph serves them all.
template <typename Arguments>
void launch_on_tiles(const Arguments& arguments, std::int64_t heads, Binding& b) {
  const kernel::Attention& a = arguments.attention;
  const Kernel kernel = b.kernel_for<Arguments>();
  b.add(kernel.launch(arguments, narrow(heads * a.tiles() * a.tiles_in_a_head()), b.stream),
        kernel.name);
}

void by_kernels(const op::Attend& o, Binding& b) {
  const op::Attention& a = o.attention;
  launch_on_tiles(kernel::Attend{.attention = attention_of(a, b),
                                 .q = columns_of(a.q, b),
                                 .k = columns_of(a.k, b),
                                 .v = columns_of(a.v, b),
                                 .y = columns_of(all_heads(o.y, a), b),
                                 .statistics = b.at(o.statistics),
                                 .group = narrow(a.heads / a.key_heads)},
                  a.heads, b);
}

void by_kernels(const op::AttendBackward& o, Binding& b) {
  const op::Attention& a = o.attention;
  const kernel::Attention attention = attention_of(a, b);
  const float* deltas = launch_deltas(o, b);
  const kernel::Columns q = columns_of(a.q, b);
  const kernel::Columns k = columns_of(a.k, b);
  const kernel::Columns v = columns_of(a.v, b);
  const kernel::Columns dy = columns_of(all_heads(o.dy, a), b);
  const auto launch = [&](const op::Columns& result, kernel::AttendBackward gradient) {
    gradient.attention = attention;
    gradient.result = columns_of(result, b);
    gradient.statistics = b.at(o.statistics);
    gradient.deltas = deltas;
    gradient.group = narrow(a.heads / a.key_heads);
    launch_on_tiles(gradient, gradient.owns_queries ? a.heads : a.key_heads, b);
  };
  launch(
      o.dq,
      {.own = q, .other = k, .own_slope = dy, .other_slope = v, .summed = k, .owns_queries = true});
  launch(o.dk, {.own = k, .other = q, .own_slope = v, .other_slope = dy, .summed = q});
  launch(o.dv, {.own = k, .other = q, .summed = dy});
}

using PaddedPart = PaddedAttention::Part;
/// The packed tensors that cuDNN's parts are copies of.
using PaddedCopies = std::vector<std::pair<PaddedPart, op::Columns>>;

/// Null if cuDNN is to be asked.
const char* why_not_cudnn(const op::Attention& a, bool backward, const Binding& b) {
  constexpr std::size_t kLeastVersion = 91501;
  if (b.cudnn == nullptr) return "there is no cuDNN";
  if (const char* reason = why_not_padded(b.program, a)) return reason;
  if (b.cudnn->library().version < kLeastVersion) return "cuDNN is older than 9.15.1";
  // There its deterministic engine is not among those that it suggests.
  if (backward && b.device.capability >= 100) return "the GPU is newer than Hopper";
  return nullptr;
}

void copy_parts(Copy copy, const op::Attention& a, const PaddedAttention& padded,
                const PaddedCopies& copies, Binding& b) {
  for (const auto& [part, columns] : copies) {
    if (!columns.tensor) continue;
    const bool is_statistics = part == PaddedPart::statistics;
    launch_copy(copy, a, columns,
                {.values = {b.workspace.pointer(padded.offset_of(part)), is_statistics ? 0U : 1U},
                 .rows = a.rows,
                 .heads = padded.heads_of(part),
                 .length = padded.length,
                 .size = is_statistics ? 1 : a.head_size,
                 .padded_size = padded.size_of(part)},
                b);
  }
}

std::string describe(const op::Attention& a, bool backward) {
  return fmt::format("{}attention{} ({} rows of up to {}, {} heads of {}, {} key heads)",
                     a.causal ? "causal " : "", backward ? "'s gradient" : "", a.rows, a.longest,
                     a.heads, a.head_size, a.key_heads);
}

bool by_cudnn(const op::Attention& a, bool backward, PaddedCopies inputs,
              const PaddedCopies& results, Binding& b) {
  const PaddedAttention padded(a, backward);
  // The selector runs what it considers, and the arena holds no offsets yet.
  kernel::RowLengths lengths{.lengths = b.slices_of<unsigned>(a.rows), .rows = narrow(a.rows)};
  b.kernel_for<kernel::RowLengths>().launch(lengths, 1, b.stream)();
  // It is never timed, since each candidate would have to be compiled.
  std::optional<Selection> selection =
      b.selector.select({.library = b.cudnn->library(),
                         .operation = "fused " + describe(a, backward),
                         .bf16 = true,
                         .room = b.workspace.size(),
                         .then_matmuls = why_not_matmuls(a, backward, b) == nullptr},
                        b.cudnn->list(padded, b.workspace.pointer<std::byte>()));
  if (!selection) return false;

  lengths.offsets = b.at<unsigned>(a.offsets);
  b.launch_threads(lengths, a.rows);
  inputs.insert(inputs.end(), {{PaddedPart::q, a.q}, {PaddedPart::k, a.k}, {PaddedPart::v, a.v}});
  copy_parts(Copy::pad, a, padded, inputs, b);
  b.add(std::move(selection->task), selection->method);
  copy_parts(Copy::unpad, a, padded, results, b);
  return true;
}

template <typename Op>
PaddedCopies attended(const Op& o) {
  return {{PaddedPart::y, all_heads(o.y, o.attention)},
          {PaddedPart::statistics, {.tensor = o.statistics, .stride = o.attention.heads}}};
}

template <typename Op>
void bind_attention(const Op& o, const PaddedCopies& inputs, const PaddedCopies& results,
                    Binding& b) {
  constexpr bool kBackward = std::is_same_v<Op, op::AttendBackward>;
  const op::Attention& a = o.attention;
  check_limits(a);
  const auto is_ruled_out = [&](const char* way, const char* reason) {
    if (reason != nullptr)
      b.selector.log(fmt::format("{}: not {}, since {}", describe(a, kBackward), way, reason));
    return reason != nullptr;
  };
  if (!is_ruled_out("by cuDNN", why_not_cudnn(a, kBackward, b)) &&
      by_cudnn(a, kBackward, inputs, results, b))
    return;
  if (!is_ruled_out("by batched matmuls", why_not_matmuls(a, kBackward, b)) && by_matmuls(o, b))
    return;
  by_kernels(o, b);
}

}  // namespace

void bind_operation(const op::Attend& o, Binding& b) { bind_attention(o, {}, attended(o), b); }

void bind_operation(const op::AttendBackward& o, Binding& b) {
  PaddedCopies inputs = attended(o);
  inputs.emplace_back(PaddedPart::dy, all_heads(o.dy, o.attention));
  bind_attention(o, inputs,
                 {{PaddedPart::dq, o.dq}, {PaddedPart::dk, o.dk}, {PaddedPart::dv, o.dv}}, b);
}

}  // namespace gpurun::cuda
