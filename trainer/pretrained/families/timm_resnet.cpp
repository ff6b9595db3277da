#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include <set>
#include "trainer/pretrained/families/family.h"
#include "trainer/pretrained/families/resnet.h"

namespace gpurun::families {
namespace {

struct TimmVariant {
  std::vector<std::int64_t> blocks;
  std::int64_t widening = 0;  ///< Of a bottleneck's inner channels; 0 for basic blocks.
};

TimmVariant timm_variant(const Config& config) {
  const std::map<std::string, TimmVariant> variants = {{"resnet18", {{2, 2, 2, 2}}},
                                                       {"resnet34", {{3, 4, 6, 3}}},
                                                       {"resnet26", {{2, 2, 2, 2}, 1}},
                                                       {"resnet50", {{3, 4, 6, 3}, 1}},
                                                       {"resnet101", {{3, 4, 23, 3}, 1}},
                                                       {"resnet152", {{3, 8, 36, 3}, 1}},
                                                       {"resnet200", {{3, 24, 36, 3}, 1}},
                                                       {"wide_resnet50_2", {{3, 4, 6, 3}, 2}},
                                                       {"wide_resnet101_2", {{3, 4, 23, 3}, 2}}};
  const auto found = variants.find(config.text("architecture", ""));
  if (found != variants.end()) return found->second;
  config.refuse("architecture",
                "of timm's models gpurun builds resnet18, 26, 34, 50, 101, 152 and 200, and "
                "wide_resnet50_2 and 101_2",
                "choose one of these, or a ViT or DINOv2 in transformers' files");
}

}  // namespace

Value timm_resnet(Builder& model, const Value& image) {
  const TimmVariant variant = timm_variant(model.config);
  model.config.require("global_pool", R"("avg")");
  const Config arguments = model.config.section("model_args");
  arguments.require("global_pool", R"("avg")");
  for (const auto& [key, value] : arguments.json().items()) {
    const std::set<std::string> built = {"layers", "channels", "num_classes", "global_pool",
                                         "in_chans"};
    if (!built.contains(key)) arguments.refuse_unbuilt(key.c_str());
  }
  const std::vector<std::int64_t> blocks = arguments.sizes("layers", variant.blocks, kMostBlocks);
  const std::vector<std::int64_t> channels = arguments.sizes("channels", {64, 128, 256, 512});
  if (blocks.size() != 4 || channels.size() != 4) model.config.refuse_unbuilt("model_args");

  const auto names = [](const std::string& stage, std::int64_t block, int layer) -> ResNet::Names {
    const std::string name = fmt::format("{}.{}.", stage, block);
    if (layer == ResNet::kShortcut) return {name + "downsample.0", name + "downsample.1"};
    return {fmt::format("{}conv{}", name, layer + 1), fmt::format("{}bn{}", name, layer + 1)};
  };
  ResNet net{.stem = {"conv1", "bn1"},
             .stage_name = [](std::size_t i) { return fmt::format("layer{}", i + 1); },
             .names = names,
             .head = "fc",
             .starts_as_identity = true};
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    net.stages.push_back(
        {blocks[i], channels[i] * (variant.widening > 0 ? 4 : 1), channels[i] * variant.widening});
  }
  return net.build(model, image);
}

}  // namespace gpurun::families
