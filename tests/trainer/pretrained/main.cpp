// hub-driver SOURCE [STEP ...]: opens a model and takes the steps in turn, for test_hub*.py.
//
//   get=NAME  find=NAME  first=NAME,NAME   print the file's path, or "absent"
//   weights=FILE    prints each tensor's name and shape, and writes their floats to FILE
//   cancel=BYTES    has the progress callback throw once that much has come
//   SETTING=MS      sets one of the waits of hub::Settings
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/core/files.h"
#include "trainer/pretrained/pretrained_weights.h"

namespace gpurun {
namespace {

void dump_weights(ModelFiles& files, const std::string& path) {
  constexpr std::int64_t kPiece = 100'003;
  const PretrainedWeights weights(files);
  const Descriptor output(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  std::vector<float> piece(kPiece);
  for (const std::string& name : weights.names()) {
    std::string line = "tensor " + name;
    std::int64_t count = 1;
    for (const std::int64_t axis : weights.shape(name)) {
      line += fmt::format(" {}", axis);
      count *= axis;
    }
    fmt::print("{}\n", line);
    for (std::int64_t first = 0; first < count; first += kPiece) {
      const std::span values(piece.data(), std::min(kPiece, count - first));
      weights.read(name, first, values);
      write_all(output.get(), {reinterpret_cast<char*>(piece.data()), values.size_bytes()}, path);
    }
  }
}

void drive(const std::string& source, const std::vector<std::string>& words) {
  hub::Settings settings = hub::settings_from_environment();
  const std::map<std::string, hub::Settings::Duration*> waits = {
      {"quick_timeout", &settings.quick_timeout},
      {"first_pause", &settings.first_pause},
      {"rate_limit_timeout", &settings.rate_limit_timeout},
      {"lock_timeout", &settings.lock_timeout}};
  std::int64_t cancel_at = INT64_MAX;
  std::vector<std::pair<std::string, std::string>> steps;
  for (const std::string& word : words) {
    const std::string key = word.substr(0, word.find('='));
    const std::string value = word.substr(key.size() + 1);
    if (waits.contains(key)) {
      *waits.at(key) = hub::Settings::Duration(std::stoll(value));
    } else if (key == "cancel") {
      cancel_at = std::stoll(value);
    } else {
      steps.emplace_back(key, value);
    }
  }

  std::string last;
  const auto show = [&](const hub::Progress& progress) {
    const std::string line = fmt::format("progress {} {} {} {}\n", progress.file, progress.done,
                                         progress.total, progress.waiting_for);
    if (line != last) write_all(STDOUT_FILENO, last = line, "the output");
    if (progress.done >= cancel_at) throw Error({Fault::system, source, "cancelled", "go on"});
  };
  ModelFiles files(source, show, settings);
  fmt::print("pinned {}\n", files.pinned());
  for (const auto& [key, value] : steps) {
    if (key == "weights") {
      dump_weights(files, value);
      continue;
    }
    const std::size_t comma = value.find(',');
    const auto path = key == "get" ? files.get(value)
                      : key == "find"
                          ? files.find(value)
                          : files.first_of({value.substr(0, comma), value.substr(comma + 1)});
    fmt::print("file {}\n", path ? path->string() : "absent");
  }
  for (const hub::Remark& remark : files.finish()) fmt::print("remark {}\n", remark.message);
}

}  // namespace
}  // namespace gpurun

int main(int argc, char** argv) {
  if (argc < 2 || std::setvbuf(stdout, nullptr, _IOLBF, 0) != 0) return 2;
  try {
    gpurun::drive(argv[1], {argv + 2, argv + argc});
  } catch (const gpurun::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return gpurun::exit_code(error.fault());
  }
  return 0;
}
