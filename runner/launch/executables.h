#pragma once

#include <filesystem>

// Where gpurun's programs are.
namespace gpurun {

/// The path of the running program, with links resolved. After an upgrade it is that of its
/// successor.
[[nodiscard]] std::filesystem::path this_program();

/// The `gpurun-trainer` beside it. Throws an Error of `Fault::missing_resource` if there is none.
std::filesystem::path find_trainer();

}  // namespace gpurun
