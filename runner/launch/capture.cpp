#include "runner/launch/capture.h"

#include <unistd.h>

#include <array>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "runner/devices/host.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

std::string read_all(const Descriptor& file) {
  std::string text;
  std::array<char, 4096> part{};
  while (true) {
    const ssize_t count = ::pread(file.get(), part.data(), part.size(), std::ssize(text));
    if (count <= 0) break;
    text.append(part.data(), static_cast<std::size_t>(count));
  }
  return text.erase(text.find_last_not_of(" \t\n") + 1);
}

}  // namespace

Answer ask(Command command, std::chrono::seconds patience, std::string_view input) {
  const std::optional<std::filesystem::path> program = find_program({command.words.front()});
  if (!program) return {.code = 127, .errors = "there is no " + command.words.front() + " in PATH"};
  command.words.front() = program->string();
  const Descriptor given = memory_file(input);
  const Descriptor output = memory_file();
  const Descriptor errors = memory_file();
  Child child(command, {.input = given.get(), .output = output.get(), .errors = errors.get()});
  const std::optional<ExitStatus> status = child.wait(patience);
  return {.code = status ? std::optional(status->shell_code()) : std::nullopt,
          .output = read_all(output),
          .errors = read_all(errors)};
}

}  // namespace gpurun
