// Attention: by cuDNN where that applies and has a plan, else by the project's kernels.
#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "trainer/backend/attention_limits.h"
#include "trainer/backend/cuda/algorithm_selector.h"
#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/backend/cuda/kernels/attention_arguments.h"

namespace gpurun::cuda {
namespace {

kernel::Columns columns_of(const op::Columns& columns, const Binding& b) {
  return {b.reals(columns.tensor), narrow(columns.first), narrow(columns.stride)};
}

/// Of a tensor that holds the queries' heads and no more.
op::Columns all_heads(TensorId tensor, const op::Attention& a) {
  return {.tensor = tensor, .stride = a.heads * a.head_size};
}

kernel::Attention attention_of(const op::Attention& a, const Binding& b) {
  return {.feed = b.feed,
          .offsets = b.at<unsigned>(a.offsets),
          .tokens = narrow(a.tokens),
          .rows = narrow(a.rows),
          .heads = narrow(a.heads),
          .head_size = narrow(a.head_size),
          .layer = a.layer,
          .scale = a.scale,
          .dropout = a.dropout,
          .causal = a.causal};
}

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
  const std::int64_t queries = a.tokens * a.heads;
  const std::int64_t lanes = lanes_for(a.head_size);
  auto* deltas = b.slices_of<float>(queries);
  b.launch_threads(kernel::AttentionDeltas{.y = b.reals(o.y),
                                           .dy = b.reals(o.dy),
                                           .deltas = deltas,
                                           .queries = narrow(queries),
                                           .head_size = narrow(a.head_size),
                                           .lanes = narrow(lanes)},
                   queries * lanes);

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
  if (const char* reason = why_not_padded(b.program, a)) return reason;
  if (b.cudnn->library().version < kLeastVersion) return "cuDNN is older than 9.15.1";
  // There its deterministic engine is not among those that it suggests.
  if (backward && b.device.capability >= 100) return "the GPU is newer than Hopper";
  return nullptr;
}

void copy_rows(const op::Attention& a, const PaddedAttention& padded, const PaddedCopies& copies,
               bool back, Binding& b) {
  for (const auto& [part, columns] : copies) {
    if (!columns.tensor) continue;
    const bool is_statistics = part == PaddedPart::statistics;
    const std::int64_t size = is_statistics ? 1 : a.head_size;
    const kernel::PadRows arguments{
        .offsets = b.at<unsigned>(a.offsets),
        .packed = columns_of(columns, b),
        .padded = {b.workspace.pointer(padded.offset_of(part)), is_statistics ? 0U : 1U},
        .tokens = narrow(a.tokens),
        .rows = narrow(a.rows),
        .heads = narrow(padded.heads_of(part)),
        .size = narrow(size),
        .length = narrow(padded.length),
        .padded_size = narrow(padded.size_of(part)),
        .back = back};
    b.launch_values(arguments, a.rows * arguments.heads * padded.length * arguments.padded_size,
                    std::gcd(size, std::gcd(columns.first, columns.stride)));
  }
}

bool by_cudnn(const op::Attention& a, bool backward, PaddedCopies inputs,
              const PaddedCopies& results, Binding& b) {
  if (b.cudnn == nullptr) return false;
  const std::string operation =
      fmt::format("{}attention{} ({} rows of up to {}, {} heads of {}, {} key heads)",
                  a.causal ? "causal " : "", backward ? "'s gradient" : "", a.rows, a.longest,
                  a.heads, a.head_size, a.key_heads);
  if (const char* reason = why_not_cudnn(a, backward, b)) {
    b.selector.log(fmt::format("{}: gpurun's own kernel, since {}", operation, reason));
    return false;
  }
  const PaddedAttention padded(a, backward);
  // The selector runs what it considers, and the arena holds no offsets yet.
  kernel::RowLengths lengths{.lengths = b.slices_of<unsigned>(a.rows), .rows = narrow(a.rows)};
  b.kernel_for<kernel::RowLengths>().launch(lengths, 1, b.stream)();
  // It is never timed, since each candidate would have to be compiled.
  std::optional<Selection> selection =
      b.selector.select({.library = b.cudnn->library(),
                         .operation = "fused " + operation,
                         .bf16 = true,
                         .room = b.workspace.size()},
                        b.cudnn->list(padded, b.workspace.pointer<std::byte>()));
  if (!selection) return false;

  lengths.offsets = b.at<unsigned>(a.offsets);
  b.launch_threads(lengths, a.rows);
  inputs.insert(inputs.end(), {{PaddedPart::q, a.q}, {PaddedPart::k, a.k}, {PaddedPart::v, a.v}});
  copy_rows(a, padded, inputs, false, b);
  b.add(std::move(selection->task), selection->method);
  copy_rows(a, padded, results, true, b);
  return true;
}

template <typename Op>
PaddedCopies attended(const Op& o) {
  return {{PaddedPart::y, all_heads(o.y, o.attention)},
          {PaddedPart::statistics, {.tensor = o.statistics, .stride = o.attention.heads}}};
}

}  // namespace

void bind_operation(const op::Attend& o, Binding& b) {
  check_limits(o.attention);
  if (!by_cudnn(o.attention, false, {}, attended(o), b)) by_kernels(o, b);
}

void bind_operation(const op::AttendBackward& o, Binding& b) {
  check_limits(o.attention);
  PaddedCopies inputs = attended(o);
  inputs.emplace_back(PaddedPart::dy, all_heads(o.dy, o.attention));
  const PaddedCopies results = {
      {PaddedPart::dq, o.dq}, {PaddedPart::dk, o.dk}, {PaddedPart::dv, o.dv}};
  if (!by_cudnn(o.attention, true, std::move(inputs), results, b)) by_kernels(o, b);
}

}  // namespace gpurun::cuda
