#pragma once

namespace gpurun {

/// What the command line says about earlier runs: nothing, `--fresh` or `--resume`.
enum class RunMode { usual, fresh, resume };

}  // namespace gpurun
