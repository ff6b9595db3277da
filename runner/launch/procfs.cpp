#include "runner/launch/procfs.h"

#include "common/core/folders.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::string file_of(pid_t pid, const char* name) {
  return read_system_file(fs::path("/proc") / std::to_string(pid) / name);
}

}  // namespace

std::vector<int> numbers_in(const fs::path& folder) {
  std::vector<int> numbers;
  for (const fs::path& entry : list_folder(folder)) {
    if (const auto number = leading_number(entry.filename().string())) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  return numbers;
}

std::string stat_of(pid_t pid) {
  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
  const std::string text = file_of(pid, "stat");
  const std::size_t name_end = text.rfind(") ");
  return name_end == std::string::npos ? "" : text.substr(name_end + 2);
}

pid_t parent_of(pid_t pid) {
  const std::string fields = stat_of(pid);
  return fields.empty() ? 0 : static_cast<pid_t>(leading_number(fields.substr(1)).value_or(0));
}

bool was_started_with(pid_t pid, const std::string& start) {
  return ('\0' + file_of(pid, "environ")).find('\0' + start) != std::string::npos;
}

}  // namespace gpurun
