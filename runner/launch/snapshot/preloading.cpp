#include "runner/launch/snapshot/preloading.h"

#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <string_view>
#include <utility>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_spec.h"

// The library is part of this program, so that it is on every host that gpurun is on.
asm(".pushsection .rodata\nkGpurunPreloadStart:\n.incbin \"" GPURUN_PRELOAD
    "\"\nkGpurunPreloadEnd:\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char kGpurunPreloadStart[];
extern "C" [[gnu::visibility("hidden")]] const char kGpurunPreloadEnd[];

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// The loader splits LD_PRELOAD at spaces and colons, and expands what follows a dollar sign.
bool can_load_from(const fs::path& folder) {
  struct statvfs volume {};
  return folder.native().find_first_of(" :$") == std::string::npos &&
         ::statvfs(folder.c_str(), &volume) == 0 && (volume.f_flag & ST_NOEXEC) == 0;
}

}  // namespace

Preloading::Preloading(Snapshot snapshot) : snapshot_(std::move(snapshot)) {
  const std::string_view bytes(kGpurunPreloadStart, kGpurunPreloadEnd);
  if (can_load_from(snapshot_.folder())) {
    // A file also serves a program that enters a container, or starts others on another host.
    const auto key = snapshot::key_of(snapshot::Kind::code, bytes.data(), bytes.size());
    library_ = snapshot_.folder() / fmt::format("preload-{:x}.so", key);
    if (path_exists(library_)) return;
    // Unlike a rename, a link cannot replace what another host has just loaded.
    std::string temporary = (snapshot_.folder() / ".preload-XXXXXX").string();
    if (const Descriptor file(::mkstemp(temporary.data())); file)
      write_all(file.get(), bytes, temporary);
    std::error_code ignored;
    fs::create_hard_link(temporary, library_, ignored);
    fs::remove(temporary, ignored);
    if (path_exists(library_)) return;
  }
  in_memory_ = memory_file(bytes);
  library_ = fmt::format("/proc/{}/fd/{}", ::getpid(), in_memory_.get());
}

ProcessSpec Preloading::applied_to(ProcessSpec worker) const {
  // First, so that the user's own libraries are behind it and see the paths that are really used.
  const std::string others = overlay(own_environment(), worker.environment)["LD_PRELOAD"];
  worker.environment.push_back(
      {"LD_PRELOAD", library_.string() + (others.empty() ? "" : ":" + others)});
  worker.environment.push_back({snapshot::kVariable, snapshot_.folder().string()});
  // Only a process that has the library starts a program from its copy.
  if (const fs::path program = worker.words.front(); snapshot_.shown_for(program) != program) {
    worker.words.insert(worker.words.begin(), {"/bin/sh", "-c", R"(exec "$0" "$@")"});
  }
  return worker;
}

}  // namespace gpurun
