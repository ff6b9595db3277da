#include "trainer/data/checks/dated_split.h"

#include <fmt/core.h>

#include "common/schema/emit.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/dates.h"

namespace gpurun {

void note_random_split_of_dates(const ValidationSpec& validation, const Preprocessing& inputs,
                                std::vector<Notice>& notices) {
  if (validation.by != ValidationSpec::By::random) return;
  for (const Feature& feature : inputs.features) {
    const auto sign = inputs.dialect.signs.find(feature.column);
    const bool duration = sign != inputs.dialect.signs.end() && sign->second == kDurationZone;
    if (!feature.date() || duration) continue;
    notices.push_back(
        {"random_split_of_dates",
         fmt::format("the rows have a date, {}, and the validation rows are drawn at random, so "
                     "the model trains on the times just before and after each. That flatters its "
                     "scores if it is to predict later rows",
                     excerpt(feature.column)),
         fmt::format("`data.validation: {{by: last, column: {}}}` scores it on the latest rows",
                     schema::quote(feature.column))});
    return;
  }
}

}  // namespace gpurun
