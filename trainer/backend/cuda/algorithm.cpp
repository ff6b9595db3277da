#include "trainer/backend/cuda/algorithm.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/error.h"

namespace gpurun::cuda {

Candidates collect(const std::function<void(std::vector<Algorithm>&)>& list) {
  Candidates candidates;
  try {
    list(candidates.algorithms);
  } catch (const Error& error) {
    candidates.refusal = error.diagnoses().front().cause;
  }
  return candidates;
}

Candidates followed_by(Candidates candidates, const Task& rest, std::string_view name) {
  for (Algorithm& algorithm : candidates.algorithms) {
    algorithm.name += fmt::format(" + {}", name);
    algorithm.plan = [plan_first = std::move(algorithm.plan), rest] {
      PlannedAlgorithm plan = plan_first();
      plan.task = [first = std::move(plan.task), rest] {
        first();
        rest();
      };
      return plan;
    };
  }
  return candidates;
}

Candidates interleaved(Candidates first, Candidates second) {
  Candidates both{.refusal = second.refusal.empty() ? first.refusal : second.refusal};
  for (std::size_t i = 0; i < std::max(first.algorithms.size(), second.algorithms.size()); ++i) {
    for (std::vector<Algorithm>* list : {&first.algorithms, &second.algorithms}) {
      if (i < list->size()) both.algorithms.push_back(std::move((*list)[i]));
    }
  }
  return both;
}

std::string with_reason(std::string_view status, std::string_view reason) {
  std::string text = reason.empty() ? std::string(status) : fmt::format("{}: {}", status, reason);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

void throw_library_error(const char* call, std::string_view status, std::string_view reason) {
  throw Error({.fault = Fault::device_fault,
               .cause = fmt::format("{} failed with {}", call, with_reason(status, reason)),
               .remedy = "run `gpurun doctor`"});
}

}  // namespace gpurun::cuda
