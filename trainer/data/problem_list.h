#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "common/core/error.h"

namespace gpurun {

/// What is wrong with single files of a data set, so that one run names many of them.
class ProblemList {
 public:
  /// Throws them all once there are so many that reading on would tell the user nothing new.
  void add(Diagnosis problem) {
    if (problems_.size() == kMostNamed) {
      problem.cause += "; the files after this one were not checked";
    }
    problems_.push_back(std::move(problem));
    if (problems_.size() > kMostNamed) refuse_any();
  }

  void refuse_any() const {
    if (!problems_.empty()) throw Error(problems_);
  }

 private:
  static constexpr std::size_t kMostNamed = 49;
  std::vector<Diagnosis> problems_;
};

}  // namespace gpurun
