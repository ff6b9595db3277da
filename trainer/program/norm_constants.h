#pragma once

// PyTorch's defaults for its normalisation layers.
namespace gpurun::op {

constexpr float kNormEpsilon = 1e-5F;
constexpr float kBatchNormMomentum = 0.1F;

}  // namespace gpurun::op
