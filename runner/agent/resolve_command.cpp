#include "runner/agent/resolve_command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <utility>

#include "common/core/paths.h"
#include "runner/devices/system_file.h"
#include "runner/job/command_words.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/snapshot/snapshot.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// A variable would outrank what the site or the user has put in NCCL's own files.
void defer_to_nccl_files(ProcessSpec& worker) {
  EnvironmentMap environment = overlay(own_environment(), worker.environment);
  const std::string own = environment.contains("NCCL_CONF_FILE")
                              ? environment["NCCL_CONF_FILE"]
                              : environment["HOME"] + "/.nccl.conf";
  const std::string files =
      '\n' + read_file_or_empty("/etc/nccl.conf") + '\n' + read_file_or_empty(own);
  std::erase_if(worker.environment, [&](const EnvVariable& variable) {
    return variable.is_default && variable.name == "NCCL_SOCKET_IFNAME" &&
           files.find("\nNCCL_SOCKET_IFNAME=") != std::string::npos;
  });
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::optional<fs::path> seek(const std::string& name, std::string_view path,
                             const fs::path& workdir, const fs::path& snapshot = {}) {
  const bool has_folder = name.find('/') != std::string::npos;
  for (const std::string_view folder : split(has_folder ? "." : path, ':')) {
    // Links stay, since Python finds its virtual environment by the path that it was started by.
    fs::path found = workdir;
    for (const fs::path& part : fs::path(folder) / name) {
      if (part != ".") found /= part;
    }
    for (const fs::path& file : {found, Snapshot(snapshot).shown_for(found)}) {
      if (is_file(file) && ::access(file.c_str(), X_OK) == 0) return found;
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_program(const std::string& name, std::string_view path,
                                 const fs::path& workdir) {
  const bool has_folder = name.find('/') != std::string::npos;
  if (is_file(workdir / name)) {
    refuse_key(
        "command",
        fmt::format("{} is {}", name, has_folder ? "not executable" : "a file, but not in PATH"),
        fmt::format("put its interpreter first, as in `{} {}`, or make it executable and write "
                    "{}{}",
                    name.ends_with(".R")    ? "Rscript"
                    : name.ends_with(".sh") ? "sh"
                                            : "python",
                    name, has_folder ? "" : "./", name));
  }
  if (has_folder) {
    refuse_key("command",
               fmt::format("there is no program {}", (workdir / name).lexically_normal().string()),
               "check the path; a relative one starts at `workdir`");
  }
  refuse_key(
      "command", fmt::format("there is no program {} in PATH, which is {}", name, path),
      name == "python" && seek("python3", path, workdir)
          ? "write python3, or activate the environment that has your packages"
          : "activate the environment or load the module that has it, or write its whole path");
}

}  // namespace

ProcessSpec resolve_worker(const CommandLaunch& launch, ProcessSpec worker) {
  if (!is_folder(launch.workdir)) {
    refuse_key("workdir", fmt::format("there is no folder {}", launch.workdir.string()),
               "every host needs the program's files, at the same path");
  }
  if (!launch.search_path.empty()) {
    const char* own = std::getenv("PATH");
    worker.environment.insert(
        worker.environment.begin(),
        {"PATH", launch.search_path + (own != nullptr ? ":" + std::string(own) : "")});
  }
  defer_to_nccl_files(worker);
  EnvironmentMap environment = overlay(own_environment(), worker.environment);
  const auto value_of = [&](const std::string& name) {
    if (name == "local_rank") return std::to_string(worker.rank - launch.workers.front().rank);
    const auto found = environment.find(name);
    if (found != environment.end()) return found->second;
    refuse_key("command", fmt::format("it uses the variable {}, which is not set", name),
               fmt::format("export {0} or set it in `env`; to pass ${{{0}}} on as it is, write "
                           "$${{{0}}}",
                           name));
  };
  for (std::string& word : worker.words) word = expand_word(word, value_of);

  const std::string& path = environment.try_emplace("PATH", "/usr/bin:/bin").first->second;
  const std::optional<fs::path> program =
      seek(worker.words.front(), path, launch.workdir, launch.snapshot);
  if (!program) refuse_program(worker.words.front(), path, launch.workdir);
  worker.words.front() = program->string();
  return worker;
}

}  // namespace gpurun
