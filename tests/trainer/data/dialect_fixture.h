#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/sources/table/dates.h"

namespace gpurun {

using Numbers = std::vector<double>;

/// The first feature of each row, in its own units and to three decimals.
inline Numbers first_feature(const Dataset& dataset, const Records& records) {
  const Feature feature = read_preprocessing(dataset.preprocessing, "").features.at(0);
  Numbers values;
  for (std::int64_t row = 0; row < records.rows; ++row) {
    const Scaling& scaling = feature.number()->scaling;
    const double input = dense_row(records, row)[0];
    const double beyond = std::max(std::abs(input) - scaling.knee, 0.0);
    const double unbent = input + std::copysign(std::expm1(beyond) - beyond, input);
    const double value = unbent * scaling.scale + scaling.centre;
    values.push_back(std::round(value * 1000) / 1000);
  }
  return values;
}

/// Reads the values of a table's first column back from its records.
class Dialects : public DataTest {
 protected:
  Numbers numbers_in(const DataRequest& request) {
    const Dataset dataset = prepare_dataset(request);
    expect_reproducible(request, dataset);
    return first_feature(dataset, dataset.train);
  }
  static Strings dates_in(const Dataset& dataset, const Records& records) {
    Strings dates;
    for (const double seconds : first_feature(dataset, records)) {
      dates.push_back(format_date(seconds + 60));
    }
    return dates;
  }
};

}  // namespace gpurun
