#pragma once

#include <cstddef>
#include <functional>

#include "common/schema/type.h"
#include "runner/job/job.h"

namespace gpurun {

constexpr std::size_t kMostTrials = 1000;

/// Describes the key. Its value is `read_sweep`'s business, since it stands for whole jobs.
[[nodiscard]] schema::Type<Job> sweep_section();

[[nodiscard]] bool has_sweep(const schema::Node& document);

/// Gives `read` the document of each trial, and returns the first's job, with the sweep. Throws one
/// `Error` that lists every problem of every trial once.
[[nodiscard]] Job read_sweep(const schema::Node& document,
                             const std::function<Job(const schema::Node&)>& read);

/// What all trials have in common, and as `sweep` a list of what sets each apart. A grid would not
/// do, since one key's default can follow from another's value.
[[nodiscard]] schema::Node write_sweep(const Sweep& sweep,
                                       const std::function<schema::Node(const Job&)>& write);

/// If the job asks for all of its folds, it gets a sweep with a trial for each.
[[nodiscard]] Job with_folds(Job job);

}  // namespace gpurun
