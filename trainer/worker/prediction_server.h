#pragma once

namespace gpurun {

/// Computes a stored model's outputs, as trainer/predict/messages.h describes, until its standard
/// input ends. It starts no MPI. Returns the exit code.
[[nodiscard]] int serve_predictions();

}  // namespace gpurun
