#include "runner/runs/command_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "runner/job/command_words.h"
#include "runner/job/stored_job.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/runs/digest.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

// Each is the start of a name whose value differs between the starts of one run.
constexpr std::array kPassing = {"SLURM", "TMPDIR", "HOSTNAME", "CUDA_VISIBLE_DEVICES", "GPURUN_"};

/// Of a large file, such as a data set, its size and both ends: reading it all would delay the
/// start.
std::string hash_of_file(const fs::path& path) {
  constexpr std::uintmax_t kEnd = std::uintmax_t{8} << 20U;
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) return "";
  std::string bytes(std::min(size, 2 * kEnd), '\0');
  const auto head = static_cast<std::streamsize>(bytes.size() / 2);
  const std::streamsize tail = std::ssize(bytes) - head;
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), head).seekg(-tail, std::ios::end).read(bytes.data() + head, tail);
  return digest_of(bytes + std::to_string(size));
}

std::string settled_value(const Job& job, const std::string& name) {
  if (const auto own = job.env.find(name); own != job.env.end()) return own->second;
  const char* inherited = std::getenv(name.c_str());
  const bool passes = std::ranges::any_of(kPassing, [&](auto s) { return name.starts_with(s); });
  return inherited == nullptr || passes ? "${" + name + "}" : inherited;
}

std::vector<std::string> settled_words(const Job& job) {
  std::vector<std::string> words = job.command.words;
  for (std::string& word : words) {
    word = expand_word(word, [&](const std::string& name) { return settled_value(job, name); });
  }
  return words;
}

/// What the job's program reads for that name.
fs::path shown_for(const CommandSpec& command, const std::string& name) {
  return Snapshot(command.snapshot).shown_for(command.workdir / name);
}

std::set<std::string> named_files(const Job& job) {
  std::set<std::string> names;
  for (const std::string& word : settled_words(job)) {
    // As in `--config=small.yaml`.
    for (const std::string& name : {word, word.substr(word.find('=') + 1)}) {
      std::error_code ignored;
      if (fs::is_regular_file(shown_for(job.command, name), ignored)) names.insert(name);
    }
  }
  return names;
}

FileHashes hash_sources(const Job& job, const FileHashes& named) {
  const fs::path workdir = Snapshot(job.command.snapshot).copy_of(job.command.workdir);
  FileHashes sources;
  for (const fs::path& file : find_command_sources(command_entry_of(job))) {
    const std::string name = file.lexically_relative(workdir).string();
    if (!named.contains(name)) sources[name] = hash_of_file(shown_for(job.command, name));
  }
  return sources;
}

fs::file_time_type time_of(const fs::path& path) {
  std::error_code ignored;
  return fs::last_write_time(path, ignored);
}

}  // namespace

CommandEntry command_entry_of(const Job& job) {
  const auto place = [&](const std::string& name) {
    return Snapshot(job.command.snapshot).copy_of(job.command.workdir / name);
  };
  // `src` is where a package that is installed for editing usually lies.
  CommandEntry entry{
      .folders = {Snapshot(job.command.snapshot).copy_of(job.command.workdir), place("src")}};
  for (const std::string& word : settled_words(job)) entry.words += word + '\0';
  for (const auto& [name, value] : job.env) entry.words += value + '\0';
  for (const std::string& name : named_files(job)) entry.files.push_back(place(name));
  std::istringstream search_path(settled_value(job, "PYTHONPATH"));
  for (std::string folder; std::getline(search_path, folder, ':');) {
    entry.folders.push_back(place(folder));
  }
  return entry;
}

CommandRecord command_record_of(const Job& job) {
  CommandRecord record{.has_secrets = has_secrets(job)};
  std::string words;
  for (const std::string& word : settled_words(job)) words += word + '\0';
  for (const std::string& name : named_files(job)) {
    record.files[name] = hash_of_file(shown_for(job.command, name));
  }
  std::string env;
  for (const auto& [name, value] : job.env) {
    const auto written = job.env_as_written.find(name);
    const auto is_used = [&](const char* start) {
      return written->second.find(fmt::format("${}", start)) != std::string::npos ||
             written->second.find(fmt::format("${{{}", start)) != std::string::npos;
    };
    const bool passes =
        written != job.env_as_written.end() && std::ranges::any_of(kPassing, is_used);
    env += name + '=' + (passes ? written->second : value) + '\0';
  }
  record.words = digest_of(words);
  record.env = digest_of(env);
  record.sources = hash_sources(job, record.files);
  return record;
}

std::string difference(const CommandRecord& earlier, const CommandRecord& now) {
  if (earlier.words != now.words) return "its `command` differs";
  if (earlier.env != now.env) return "its `env` differs";
  for (const auto& [name, hash] : earlier.files) {
    const auto found = now.files.find(name);
    if (found == now.files.end() || found->second != hash) return name + " has changed since";
  }
  // Which are found may depend on the host. One that is no longer imported shows in its importer.
  for (const auto& [name, hash] : earlier.sources) {
    const auto found = now.sources.find(name);
    if (found != now.sources.end() && found->second != hash) return name + " has changed since";
  }
  return "";
}

std::string adopt_edits(const CommandSpec& command, CommandRecord& record) {
  std::string edited;
  for (FileHashes* files : {&record.files, &record.sources}) {
    for (auto& [name, hash] : *files) {
      if (shown_for(command, name) == command.workdir / name) continue;
      const std::string now = hash_of_file(command.workdir / name);
      if (std::exchange(hash, now) != now) edited = name;
    }
  }
  return edited;
}

OutputWatch::OutputWatch(const CommandRecord& record, CommandSpec command)
    : command_(std::move(command)) {
  for (const FileHashes* files : {&record.files, &record.sources}) {
    for (const auto& [name, hash] : *files) {
      if (!is_source_code(name)) written_[name] = time_of(shown_for(command_, name));
    }
  }
}

bool OutputWatch::drop_outputs(CommandRecord& record) {
  std::size_t dropped = 0;
  for (const auto& [name, time] : written_) {
    if (time_of(shown_for(command_, name)) != time)
      dropped += record.files.erase(name) + record.sources.erase(name);
  }
  return dropped > 0;
}

}  // namespace gpurun
