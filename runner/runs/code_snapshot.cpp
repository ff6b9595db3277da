#include "runner/runs/code_snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/core/paths.h"
#include "runner/devices/host.h"
#include "runner/devices/system_file.h"
#include "runner/launch/process_spec.h"
#include "runner/runs/code_files.h"
#include "runner/runs/run_record.h"
#include "runner/runs/stored_summary.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using snapshot::Kind;

constexpr std::uintmax_t kLargestNamedFile = std::uintmax_t{64} << 20U;
constexpr std::array kSystemFolders = {"/bin", "/usr/bin", "/usr/local/bin"};

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// As an interpreter is, or a tool in an environment's `bin`.
bool is_installed(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return is_environment_or_run(folder) || std::ranges::count(kSystemFolders, folder) > 0 ||
         (folder.filename() == "bin" && is_environment_or_run(folder.parent_path()));
}

/// A compiled program that works from any place: it seeks nothing beside itself.
bool is_movable_program(const fs::path& file) {
  const std::string bytes = read_file_or_empty(file);
  return bytes.starts_with("\177ELF") && bytes.find("$ORIGIN") == std::string::npos &&
         bytes.find("/proc/self/exe") == std::string::npos;
}

/// Where the jobs' code may be.
class CodeHints {
 public:
  void add(const Job& job) {
    const CommandEntry entry = command_entry_of(job);
    const fs::path workdir = (job.command.workdir / "").lexically_normal().parent_path();
    roots.insert(entry.folders.begin(), entry.folders.end());
    std::string_view before;
    for (const std::string_view word : split(entry.words, '\0')) {
      const std::string_view flag = word.find('=') != std::string_view::npos ? word : before;
      for (const std::string_view name : {word, word.substr(word.find('=') + 1)}) {
        add_named((workdir / name).lexically_normal(), flag.substr(0, flag.find('=')), workdir);
      }
      roots.merge(folders_named_in(word, workdir));
      before = word;
    }
    for (const fs::path& file : find_command_sources(entry)) {
      const bool code = !is_configuration(file);
      if (is_installed(file) ||
          !known.emplace(file, code ? Kind::code : Kind::configuration).second)
        continue;
      if (code) follow(file, workdir);
    }
    const std::string& program = job.command.words.front();
    if (program.find('/') != std::string::npos) pythons.insert(workdir / program);
    pythons.insert(workdir / ".venv/bin/python");
  }

  Originals known;
  std::set<fs::path> roots;
  std::set<fs::path> pythons;

 private:
  void add_named(const fs::path& file, std::string_view flag, const fs::path& workdir) {
    std::error_code error;
    if (known.contains(file) || fs::file_size(file, error) > kLargestNamedFile) return;
    if (is_installed(file)) return;
    const bool runs =
        (fs::status(file, error).permissions() & fs::perms::owner_exec) != fs::perms{};
    if (is_code(file) || has_shebang(file)) {
      known.emplace(file, Kind::code);
      follow(file, workdir);
    } else if (runs && is_within(fs::canonical(file, error), workdir) && is_movable_program(file)) {
      known.emplace(file, Kind::code);
    } else if (is_configuration(file) || (flag.starts_with('-') && speaks_of_configuration(flag))) {
      known.emplace(file, Kind::configuration);
    }
  }

  void follow(const fs::path& script, const fs::path& workdir) {
    std::error_code error;
    roots.insert({script.parent_path(), fs::canonical(script, error).parent_path()});
    const std::string text = read_file_or_empty(script);
    roots.merge(folders_named_in(text, workdir));
    roots.merge(folders_named_in(text, script.parent_path()));
  }
};

}  // namespace

SnapshotFiles capture_code(const Job& job, std::vector<Notice>& warnings) {
  if (!job.is_command() || !job.command.snapshot.empty()) return {};
  CodeHints hints;
  if (!job.sweep) hints.add(job);
  if (job.sweep) {
    for (const SweepTrial& trial : job.sweep->trials) hints.add(trial.job);
  }
  if (const auto python = find_program({"python", "python3"})) hints.pythons.insert(*python);
  for (const fs::path& python : hints.pythons) hints.roots.merge(editable_projects(python));
  const std::optional<fs::path> top = git_top(job.command.workdir);
  // A repository of a home folder's settings is no project.
  if (top && *top != own_variable("HOME")) hints.roots.insert(*top);
  std::erase_if(hints.roots, [&](const fs::path& root) {
    std::error_code ignored;  // The sticky bit is on what all users share, such as /tmp.
    const fs::perms sticky = fs::status(root, ignored).permissions() & fs::perms::sticky_bit;
    return root != job.command.workdir &&
           (is_environment_or_run(root) || sticky != fs::perms::none);
  });

  const CodeFiles found = find_code_files(hints.known, {hints.roots.begin(), hints.roots.end()});
  if (!found.left_out.empty()) {
    warnings.push_back(
        {.cause = "snapshot_partial",
         .message = fmt::format("the program's folders are too large to copy all code in them: the "
                                "snapshot has what it is seen to import, and ends before {}",
                                found.left_out.string()),
         .remedy = "keep the program in a folder of its own, apart from data and other projects"});
  }
  std::set<fs::path> code;
  for (const auto& [file, kind] : found.originals) {
    if (kind == Kind::code || hints.known.contains(file)) code.insert(file);
  }
  return capture_snapshot(found.originals, top ? git_state(*top, code) : std::nullopt);
}

void attach_snapshot(Job& job, const fs::path& file) {
  if (!job.is_command() || job.output.empty()) return;
  std::error_code ignored;
  const fs::path run = fs::weakly_canonical(job.output / "", ignored);
  const fs::path output = run.has_filename() ? run : run.parent_path();
  for (const fs::path& folder : {output, output.parent_path()}) {
    const Snapshot snapshot = Snapshot::in(folder);
    if (!is_within(fs::weakly_canonical(file, ignored), folder) || !snapshot.is_stored()) continue;
    job.command.snapshot = snapshot.folder();
    if (!job.sweep) return;
    const auto sweep = std::make_shared<Sweep>(*job.sweep);
    for (SweepTrial& trial : sweep->trials) trial.job.command.snapshot = snapshot.folder();
    job.sweep = sweep;
    return;
  }
}

CommandRecord record_to_run(const Job& job, std::vector<Notice>& warnings) {
  CommandRecord now = command_record_of(job);
  std::error_code ignored;
  if (!fs::equivalent(job.command.snapshot.parent_path(), job.output, ignored)) return now;
  const std::optional<RunRecord> earlier = read_record(job.output);
  if (!earlier || !earlier->program || read_summary(job.output).workers == 0) return now;
  CommandRecord kept = now;
  kept.files = earlier->program->files;
  kept.sources = earlier->program->sources;
  if (const std::string change = difference(kept, now); !change.empty()) {
    warnings.push_back(
        {.cause = "input_changed",
         .message = change + " the run began, and is not in its snapshot of the code",
         .remedy = "if the run must not go on with it, start anew with --fresh"});
  }
  return kept;
}

std::optional<Notice> check_snapshot_use(const Job& job, const fs::path& run,
                                         CommandRecord& record) {
  // A host that does not share these files leaves its mark in its own.
  if (job.command.snapshot.empty() || !job.resources.hosts.empty() ||
      Snapshot(job.command.snapshot).was_used_by(run)) {
    return std::nullopt;
  }
  const std::string edited = adopt_edits(job.command, record);
  if (edited.empty()) return std::nullopt;
  return Notice{.cause = "snapshot_unused",
                .message = fmt::format("the program has read nothing of its snapshot, so it may "
                                       "have run {} as it was edited later",
                                       edited),
                .remedy =
                    "a statically linked program, or one in a container, reads the files as "
                    "they are; start it from a copy of the project"};
}

}  // namespace gpurun
