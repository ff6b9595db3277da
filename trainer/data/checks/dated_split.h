#pragma once

#include <vector>

#include "common/core/notice.h"
#include "common/spec/data_spec.h"

namespace gpurun {

struct Preprocessing;

/// Says what the scores of rows that were held out at random overrate, if an input is a date.
void note_random_split_of_dates(const ValidationSpec& validation, const Preprocessing& inputs,
                                std::vector<Notice>& notices);

}  // namespace gpurun
