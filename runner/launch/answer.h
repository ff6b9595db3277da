#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// What a short command printed, without the white space at its end.
struct Answer {
  static constexpr int kNotFound = 127;

  std::optional<int> code;  ///< As a shell would give it; empty if it was killed for being late.
  std::string output;
  std::string errors;
};

/// Runs a program that is found through PATH, with `input` as its standard input.
[[nodiscard]] Answer ask(const std::vector<std::string>& words, std::chrono::seconds patience,
                         std::string_view input = {});

}  // namespace gpurun
