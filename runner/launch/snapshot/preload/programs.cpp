// The kernel opens a program itself. A compiled one is started from its copy. A script is given to
// its interpreter under its own path, by which it finds its data, and is then read from the copy.
#include <alloca.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "runner/launch/snapshot/preload/hook.h"
#include "runner/launch/snapshot/preload/tree.h"

namespace gpurun::preload {
namespace {

using Words = char* const*;
using FirstLine = std::array<char, 256>;  // As much as the kernel reads.

constexpr const char* kBlanks = " \t";

bool may_run(const char* path) { return ::syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0; }

FirstLine first_line_of(const char* path) {
  FirstLine line{};
  const long file = ::syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return line;
  ::syscall(SYS_read, file, line.data(), line.size() - 1);
  ::syscall(SYS_close, file);
  std::size_t end = std::strcspn(line.data(), "\n");
  while (end > 0 && std::strchr(kBlanks, line[end - 1]) != nullptr) --end;
  line[end] = '\0';
  return line;
}

/// This process's own entries for the library, as it was started.
std::array<const char*, 3> own_variables{};

bool sets(const char* entry, const char* name) {
  const std::size_t size = std::strlen(name);
  return std::strncmp(entry, name, size) == 0 && entry[size] == '=';
}

constexpr std::array<const char*, 3> kPassedOn = {"LD_PRELOAD", snapshot::kVariable,
                                                  "GPURUN_RUN_DIR"};

[[gnu::constructor]] void keep_own_variables() {
  for (Words entry = environ; *entry != nullptr; ++entry) {
    for (std::size_t i = 0; i < kPassedOn.size(); ++i) {
      if (sets(*entry, kPassedOn[i])) own_variables[i] = ::strdup(*entry);
    }
  }
}

/// A child that is given an environment of its own still has to see the same files.
int with_snapshot(Words variables, const auto& call) {
  std::array<const char*, 3> missing = own_variables;
  std::size_t count = 0;
  for (; variables != nullptr && variables[count] != nullptr; ++count) {
    for (std::size_t i = 0; i < kPassedOn.size(); ++i) {
      if (sets(variables[count], kPassedOn[i])) missing[i] = nullptr;
    }
  }
  auto** longer = static_cast<const char**>(alloca((count + missing.size() + 1) * sizeof(char*)));
  for (std::size_t i = 0; i < count; ++i) longer[i] = variables[i];
  for (const char* entry : missing) {
    if (entry != nullptr) longer[count++] = entry;
  }
  longer[count] = nullptr;
  return call(const_cast<Words>(longer));
}

int start(const char* path, Words words, const auto& call) {
  Path buffer;
  const char* copy = to_read(AT_FDCWD, path, buffer);
  if (copy == path || words[0] == nullptr || !(may_run(copy) || may_run(path))) {
    return call(path, words);
  }
  FirstLine line = first_line_of(copy);
  if (std::strncmp(line.data(), "\177ELF", 4) == 0) {
    note_use();
    return call(copy, words);
  }
  if (std::strncmp(line.data(), "#!", 2) != 0) return call(path, words);

  char* interpreter = line.data() + 2 + std::strspn(line.data() + 2, kBlanks);
  char* end = interpreter + std::strcspn(interpreter, kBlanks);
  char* option = end + std::strspn(end, kBlanks);
  *end = '\0';
  std::size_t count = 0;
  while (words[count] != nullptr) ++count;
  auto** longer = static_cast<const char**>(alloca((count + 3) * sizeof(char*)));
  std::size_t size = 0;
  longer[size++] = interpreter;
  if (*option != '\0') longer[size++] = option;
  longer[size++] = path;
  for (std::size_t i = 1; i <= count; ++i) longer[size++] = words[i];
  return call(interpreter, const_cast<Words>(longer));
}

/// A name without a slash is sought in PATH.
int seek(const char* name, Words words, const auto& call) {
  return std::strchr(name, '/') != nullptr ? start(name, words, call) : call(name, words);
}

}  // namespace

GPURUN_HOOK(int, execve, (const char* path, Words words, Words variables)) {
  return start(path, words, [&](const char* p, Words w) {
    return with_snapshot(variables, [&](Words v) { return GPURUN_NEXT(execve)(p, w, v); });
  });
}

GPURUN_HOOK(int, execv, (const char* path, Words words)) {
  return start(path, words, GPURUN_NEXT(execv));
}

GPURUN_HOOK(int, execvp, (const char* name, Words words)) {
  return seek(name, words, GPURUN_NEXT(execvp));
}

GPURUN_HOOK(int, posix_spawn,
            (pid_t * pid, const char* path, const void* actions, const void* attributes,
             Words words, Words variables)) {
  return start(path, words, [&](const char* p, Words w) {
    return with_snapshot(variables, [&](Words v) {
      return GPURUN_NEXT(posix_spawn)(pid, p, actions, attributes, w, v);
    });
  });
}

GPURUN_HOOK(int, posix_spawnp,
            (pid_t * pid, const char* name, const void* actions, const void* attributes,
             Words words, Words variables)) {
  return seek(name, words, [&](const char* p, Words w) {
    return with_snapshot(variables, [&](Words v) {
      return GPURUN_NEXT(posix_spawnp)(pid, p, actions, attributes, w, v);
    });
  });
}

}  // namespace gpurun::preload
