#include "trainer/layers/layer_options.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

using namespace schema;
using L = LayerSpec;

// With these bounds, the bytes of any one layer's weights fit an int64 many times over.
constexpr std::int64_t kMostUnits = 1'000'000;
constexpr std::int64_t kMostChannels = 65'536;
constexpr std::int64_t kMostKernel = 1024;
constexpr std::int64_t kMostStride = 65'536;
constexpr int kMostNesting = 8;

Type<L> activation() {
  std::vector<std::pair<std::string, Activation>> choices;
  choices.reserve(kActivationNames.size() + 1);
  for (std::size_t i = 0; i < kActivationNames.size(); ++i) {
    choices.emplace_back(kActivationNames[i], static_cast<Activation>(i));
  }
  choices.emplace_back("linear", Activation::none);
  Type<L> type = member(&L::activation, choice(choices));
  type.read = [read = type.read](const Node& node, L& layer, Reader& reader) {
    return (node.is_null() && node.is_text()) || read(node, layer, reader);
  };
  return type;
}

Type<PaddingSpec> padding() {
  return either(choice<PaddingSpec>({{"valid", {}}, {"same", {.same = true}}}),
                member(&PaddingSpec::cells, whole(0, kMostKernel)),
                [](const PaddingSpec& value) { return value.same || value.cells == 0; });
}

int nesting(const LayerSpec& layer) {
  int deepest = 0;
  for (const LayerSpec& inner : layer.layers) deepest = std::max(deepest, 1 + nesting(inner));
  return deepest;
}

void check_residual(const LayerSpec& layer, Reader& reader) {
  if (layer.layers.empty()) {
    reader.report(layer.where, "this `residual` has no layers", "add some, or remove it");
  } else if (nesting(layer) > kMostNesting) {
    reader.report(layer.where, fmt::format("`residual` is nested more than {} deep", kMostNesting),
                  "put the blocks one after another");
  }
}

}  // namespace

LayerOptions declare_layer_options() {
  const std::string then = "Applied to the result.";
  const std::string bias = "Add a learned offset.";
  const auto softmax = member(&L::softmax, choice<bool>({{"softmax", true}}));
  const auto dense = Section<L>()
                         .key("units", &L::width, whole(1, kMostUnits), "The number of outputs.")
                         .required()
                         .shorthand()
                         .key("activation", either(activation(), softmax, std::not_fn(&L::softmax)),
                              then + " `softmax` is for the output layer.")
                         .key("bias", &L::bias, boolean(), bias)
                         .type();
  const auto convolution =
      Section<L>()
          .key("filters", &L::width, whole(1, kMostChannels), "The number of output channels.")
          .required()
          .shorthand()
          .key("kernel", &L::window, whole(1, kMostKernel), "The side of the window, such as 3.")
          .required()
          .key("stride", &L::stride, whole(1, kMostStride), "The step between windows.")
          .key("padding", &L::padding, padding(),
               "Zeros on each side. `same` makes the output's length the input's over `stride`, "
               "rounded up.")
          .key("activation", activation(), then)
          .key("bias", &L::bias, boolean(), bias)
          .type();
  const auto pool =
      Section<L>()
          .key("size", &L::window, whole(1, kMostStride), "The side of the window, such as 2.")
          .required()
          .shorthand()
          .key("stride", &L::stride, whole(1, kMostStride), "The step between windows.")
          .by_default("its `size`")
          .check([](L& layer, const Reader& reader) {
            if (!reader.given("stride")) layer.stride = layer.window;
          })
          .type();
  const auto norm = Section<L>().key("activation", activation(), then).shorthand();
  const auto batch_norm =
      Section<L>(norm)
          .key("sync", &L::sync, boolean(), "Use the rows of all workers, not each worker's own.")
          .type();
  const auto dropout =
      Section<L>()
          .key("rate", &L::rate, number(kBelowOne), "The share of values that become zero.")
          .by_default("`0.5`")
          .shorthand()
          .type();
  const auto embedding =
      Section<L>()
          .key("size", &L::width, whole(1, kMostChannels), "The numbers per token.")
          .required()
          .shorthand()
          .type();
  const auto residual =
      Section<L>()
          .key("layers", &L::layers, lazy_layer_list(), "The layers of the block.")
          .required()
          .shorthand()
          .key("activation", activation(), "Applied to the sum.")
          .check(check_residual)
          .type();
  const auto transformer =
      Section<L>()
          .key("layers", &L::blocks, whole(1, 256), "The number of blocks.")
          .required()
          .shorthand()
          .key("heads", &L::heads, whole(1, 1024), "Of attention.")
          .required()
          .key("size", &L::width, whole(1, kMostChannels), "The numbers per token.")
          .required()
          .key("dropout", &L::rate, number(kBelowOne), "Within the blocks.")
          .type();
  const auto ensemble =
      Section<L>()
          .key("members", &L::members, whole(1, 64), "The number of networks.")
          .by_default("`4`")
          .shorthand()
          .key("layers", &L::blocks, whole(1, 16), "In each.")
          .by_default("`3`")
          .key("units", &L::width, whole(1, kMostChannels), "In each layer.")
          .by_default("`96`")
          .key("dropout", &L::rate, number(kBelowOne), "After each layer.")
          .by_default("`0.1`")
          .key("link", &L::log_link, choice<bool>({{"none", false}, {"log", true}}),
               "`log` is for skewed amounts.")
          .type();
  return {.none = Section<L>().type(),
          .dense = dense,
          .convolution = convolution,
          .pool = pool,
          .norm = norm.type(),
          .batch_norm = batch_norm,
          .dropout = dropout,
          .embedding = embedding,
          .residual = residual,
          .transformer = transformer,
          .ensemble = ensemble};
}

}  // namespace gpurun
