#include "trainer/worker/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace gpurun {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("worker", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return made;
  }();
  return instance;
}

}  // namespace

void log_info(std::string_view line) { logger().log(spdlog::level::info, line); }

void log_error(std::string_view line) { logger().log(spdlog::level::err, line); }

}  // namespace gpurun
