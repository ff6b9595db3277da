#pragma once

#include <string_view>

namespace gpurun {

/// Sent before StartProgram if the supervisor's standard output and error are one terminal or
/// file. Each worker then gets one pipe for both, which keeps their order, and all comes as Output.
struct JoinStreams {
  static constexpr std::string_view kKind = "join_streams";
};

}  // namespace gpurun
