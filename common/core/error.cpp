#include "common/core/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

namespace gpurun {
namespace {

struct FaultRow {
  Fault fault;
  std::string_view name;
  int exit_code;
};

constexpr std::array kFaults = {
    FaultRow{Fault::invalid_job, "invalid_job", 2},
    FaultRow{Fault::invalid_data, "invalid_data", 2},
    FaultRow{Fault::missing_resource, "missing_resource", 3},
    FaultRow{Fault::diverged, "diverged", 1},
    FaultRow{Fault::peer_lost, "peer_lost", 1},
    FaultRow{Fault::device_fault, "device_fault", 1},
    FaultRow{Fault::collective_failed, "collective_failed", 1},
    FaultRow{Fault::system, "system", 1},
    FaultRow{Fault::internal, "internal", 1},
};

/// The last row stands for what is unknown.
template <typename Key>
const FaultRow& row_with(Key FaultRow::*column, Key key) {
  return *std::ranges::find(kFaults.begin(), kFaults.end() - 1, key, column);
}

std::string render(const std::vector<Diagnosis>& diagnoses) {
  std::string text;
  for (const Diagnosis& diagnosis : diagnoses) {
    if (!text.empty()) text += '\n';
    if (!diagnosis.where.empty()) text += diagnosis.where + ": ";
    text += diagnosis.cause;
    if (!diagnosis.remedy.empty()) text += "\n  fix: " + diagnosis.remedy;
  }
  return text;
}

std::string remedy_for(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
      return "check the path";
    case EACCES:
    case EPERM:
      return "check the permissions of the file and its folders";
    case ENOSPC:
    case EDQUOT:
      return "free some space on that disk, or use another";
    case EROFS:
      return "use a folder that can be written to";
    case EISDIR:
      return "name a file, not a folder";
    case EMFILE:
      return "raise the limit on open files (ulimit -n)";
    default:
      return "";
  }
}

}  // namespace

int exit_code(Fault fault) { return row_with(&FaultRow::fault, fault).exit_code; }

// The job and its data are checked before a run starts. What fails in their name later is a cache
// file that has gone, or a limit under `resources`, and both can be mended.
bool would_recur(Fault fault) { return fault == Fault::diverged; }

std::string_view name_of(Fault fault) { return row_with(&FaultRow::fault, fault).name; }

Fault fault_named(std::string_view name) { return row_with(&FaultRow::name, name).fault; }

Error::Error(Diagnosis diagnosis) : Error(std::vector<Diagnosis>{std::move(diagnosis)}) {}

Error::Error(std::vector<Diagnosis> diagnoses)
    : std::runtime_error(render(diagnoses)), diagnoses_(std::move(diagnoses)) {
  if (diagnoses_.empty()) diagnoses_.emplace_back();
}

void throw_errno(std::string_view where, std::string_view action, Fault fault) {
  const int number = errno;
  throw Error(Diagnosis{
      .fault = fault,
      .where = std::string(where),
      .cause = fmt::format("cannot {}: {}", action, std::generic_category().message(number)),
      .remedy = remedy_for(number)});
}

void ensure(bool holds, std::string_view invariant, const char* file, int line) {
  if (holds) return;
  const std::string_view path = file;
  throw Error(Diagnosis{.fault = Fault::internal,
                        .where = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), line),
                        .cause = fmt::format("internal error: expected that {}", invariant),
                        .remedy = "this is a bug in gpurun; please report it with the job file"});
}

}  // namespace gpurun
