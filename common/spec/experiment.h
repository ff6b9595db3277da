#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/spec/data_spec.h"
#include "common/spec/model_spec.h"
#include "common/spec/train_spec.h"

namespace gpurun {

/// Where the user wrote each key, for errors that are found after reading.
struct KeyLocations {
  std::string file;                                        ///< "job.yaml"
  std::map<std::string, std::string, std::less<>> by_key;  ///< "data.target" -> "job.yaml:3:11"

  /// The place of `key`, else of the nearest section above it, else the file.
  [[nodiscard]] std::string of(std::string_view key) const {
    while (!key.empty()) {
      if (const auto found = by_key.find(key); found != by_key.end()) return found->second;
      const std::size_t dot = key.rfind('.');
      key = key.substr(0, dot == std::string_view::npos ? 0 : dot);
    }
    return file;
  }
};

/// The sections of a job that decide what is learned.
struct Experiment {
  DataSpec data;
  ModelSpec model;
  TrainSpec train;
  KeyLocations places;
};

}  // namespace gpurun
