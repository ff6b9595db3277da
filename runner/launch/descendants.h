#pragma once

#include <sys/types.h>

#include <vector>

// Control over every process below this one, whatever session it has moved to.
namespace gpurun {

/// Makes this process the parent of any descendant that is orphaned, so that none escapes.
void adopt_orphans();

/// Parents come before their children.
[[nodiscard]] std::vector<pid_t> descendants_of(pid_t ancestor);

/// It reads only the line between the two.
[[nodiscard]] bool descends_from(pid_t pid, pid_t ancestor);

void signal_descendants(int signal);

/// Kills and reaps them all, except the children in `spared` and what is below those. It gives up
/// after some seconds on one that the kernel cannot end.
void kill_descendants(const std::vector<pid_t>& spared = {});

/// The same for one child.
void kill_and_reap(pid_t child) noexcept;

}  // namespace gpurun
