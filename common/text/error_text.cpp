#include "common/text/error_text.h"

#include <utility>

namespace gpurun {

std::string with_place(const Diagnosis& diagnosis) {
  return diagnosis.where.empty() ? diagnosis.cause : diagnosis.where + ": " + diagnosis.cause;
}

Notice notice_of(const Diagnosis& diagnosis) {
  return {std::string(name_of(diagnosis.fault)), with_place(diagnosis), diagnosis.remedy};
}

void refuse_fallbacks(const std::vector<Notice>& steps, std::string where, std::string cause,
                      std::string remedy) {
  std::vector<Diagnosis> reasons;
  reasons.reserve(steps.size() + 1);
  for (const Notice& step : steps) {
    reasons.push_back({Fault::missing_resource, "", step.message, step.remedy});
  }
  reasons.push_back(
      {Fault::missing_resource, std::move(where), std::move(cause), std::move(remedy)});
  throw Error(std::move(reasons));
}

}  // namespace gpurun
