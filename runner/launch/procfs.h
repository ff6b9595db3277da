#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// What /proc says of processes. One that is gone has no parent, fields or variables.
namespace gpurun {

/// The names in a folder that are numbers: processes in /proc, descriptors in /proc/self/fd.
[[nodiscard]] std::vector<int> numbers_in(const std::filesystem::path& folder);

/// The fields of `stat` that follow the name, from the state on, with blanks between them.
[[nodiscard]] std::string stat_of(pid_t pid);
/// 0 for none.
[[nodiscard]] pid_t parent_of(pid_t pid);

/// Whether an entry of the environment that it was started with begins with `start`.
[[nodiscard]] bool was_started_with(pid_t pid, const std::string& start);

}  // namespace gpurun
