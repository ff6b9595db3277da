#pragma once

#include "runner/plan/plan.h"

namespace gpurun {

/// Adds a notice for the hosts whose workers leave too little memory for the training rows.
void check_paging(const Dataset& dataset, const Hardware& hardware, Plan& plan);

}  // namespace gpurun
