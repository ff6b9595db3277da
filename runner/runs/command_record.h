#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "runner/job/job.h"
#include "runner/runs/imported_sources.h"

namespace gpurun {

using FileHashes = std::map<std::string, std::string>;

/// What makes a run of a job's `command` the experiment that it is. All are hashes.
struct CommandRecord {
  std::string words;
  std::string env;
  FileHashes files;          ///< Those that the words name, by that name.
  FileHashes sources;        ///< See `find_command_sources`; by their paths from `workdir`.
  bool has_secrets = false;  ///< Which could be guessed from the hashes. It is not stored.
};

/// Both read the job's snapshot, if it has one. The entry's paths are then those of the copies.
[[nodiscard]] CommandEntry command_entry_of(const Job& job);
[[nodiscard]] CommandRecord command_record_of(const Job& job);

/// As for a `RunRecord`. A file that the earlier run did not find may be one that it has written.
[[nodiscard]] std::string difference(const CommandRecord& earlier, const CommandRecord& now);

/// For a program that has not used its snapshot: gives the record the hashes of the originals.
/// Returns the name of one that differs from its copy, or nothing.
std::string adopt_edits(const CommandSpec& command, CommandRecord& record);

/// A named file that changes while the program runs is its output, such as a checkpoint, and must
/// not keep the run from resuming. Source code never counts as that, nor an edit that a snapshot
/// hides.
class OutputWatch {
 public:
  OutputWatch(const CommandRecord& record, CommandSpec command);

  /// Takes those files out of the record. Returns whether there were any.
  bool drop_outputs(CommandRecord& record);

 private:
  CommandSpec command_;
  std::map<std::string, std::filesystem::file_time_type> written_;
};

}  // namespace gpurun
