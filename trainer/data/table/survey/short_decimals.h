#pragma once

#include <span>

#include "trainer/data/table/survey/row_batch.h"

namespace gpurun {

/// Sets the value of each cell such as "-123.45", with up to 16 characters after its sign, and NaN
/// for any other; or for all, on a processor without the instructions. False if none of those
/// parsed has exactly three decimals.
bool parse_short_decimals(RowBatch::Cells cells, char mark, std::span<double> values);

}  // namespace gpurun
