#pragma once

// The choices of arithmetic that the job file, the program and the kernels all name.
namespace gpurun {

enum class Activation : int { none, relu, leaky_relu, gelu, silu, tanh, sigmoid, gelu_tanh };
enum class LossKind : int { cross_entropy, mse, mae, huber, binary_cross_entropy };
enum class OptimizerKind : int { sgd, adam, adamw, rmsprop };

}  // namespace gpurun
