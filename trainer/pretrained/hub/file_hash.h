#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "common/core/descriptor.h"

namespace gpurun::hub {

/// Whether the file has this hash: of 64 digits LFS's SHA-256, of 40 git's SHA-1 of a blob.
/// `tick` is called between pieces, and `path` names the file in an error.
[[nodiscard]] bool has_hash(const Descriptor& file, const std::filesystem::path& path,
                            const std::string& hash, const std::function<void()>& tick);

}  // namespace gpurun::hub
