#pragma once

#include <cstdint>

#include "trainer/program/program.h"

// Rewrites of a program that keep its results. They rely on each unplaced tensor being computed by
// one operation.
namespace gpurun {

/// Merges neighbouring operations and moves work from large tensors to small ones. What it does
/// depends on the kinds of the operations and never on the number of rows.
void fuse(Program& program);

/// Makes a training pass's activations and their gradients bfloat16, all but the model's outputs.
/// Its matmuls and convolutions then read `copy`, a rounded image of the flat buffer `weights`.
/// With `refresh`, the pass starts by bringing that up to date.
void use_bf16(Program& program, const Tensor& weights, const Tensor& copy, bool refresh);

/// The CPU's kind of bf16: every tensor stays float32, and each matmul `may_round`.
void let_matmuls_round(Program& program);

/// Makes gradients travel in bfloat16: each bucket is rounded before its sum starts, and widened
/// once that is awaited. A bucket of the flat buffer `gradients` goes by way of its place in
/// `copy`, and an unplaced one by way of a temporary tensor.
void narrow_reductions(Program& program, const Tensor& gradients, const Tensor& copy);

/// The least offset of the weights that a forward pass's matmuls and convolutions read.
[[nodiscard]] std::int64_t first_product_weight(const Program& program);

/// Gives every unplaced tensor that is used an offset from `start` on, reusing the memory of those
/// that are dead. Returns the end of the memory taken.
std::int64_t place_tensors(Program& program, std::int64_t start);

/// Replaces each operation on an empty tensor by zeroing its other results. What remains is the
/// step of a worker without rows: the collectives and the update.
void drop_empty_work(Program& program);

/// Removes the operations whose results are unplaced and never read.
void drop_unread_work(Program& program);

}  // namespace gpurun
