#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// The kind of a failure. It decides the exit code, and is the `cause` in `summary.json`.
enum class Fault {
  invalid_job,        ///< Bad usage or job file.
  invalid_data,       ///< A data or weights file that cannot be used.
  missing_resource,   ///< The devices, memory or programs asked for are not there.
  diverged,           ///< The loss or the weights are no longer finite.
  peer_lost,          ///< Another process of the run died or fell silent.
  device_fault,       ///< A GPU, or a library on it, failed or hung.
  collective_failed,  ///< NCCL could not add up between the GPUs.
  system,             ///< The operating system or a library refused a call.
  internal,           ///< A bug in gpurun.
};

[[nodiscard]] int exit_code(Fault fault);
/// Whether the same job would fail in this way again, whatever is done to the host.
[[nodiscard]] bool would_recur(Fault fault);
[[nodiscard]] std::string_view name_of(Fault fault);
/// The inverse of `name_of`; an unknown name counts as `internal`.
[[nodiscard]] Fault fault_named(std::string_view name);

/// One problem, in the words that the user reads.
struct Diagnosis {
  Fault fault = Fault::internal;
  std::string where;   ///< "job.yaml:14:3", "houses.csv:200", "rank 3"
  std::string cause;   ///< What was found, with its values.
  std::string remedy;  ///< What to do next; empty when there is no honest advice.
};

/// The project's one exception type. It holds at least one diagnosis; the first gives the fault.
class Error : public std::runtime_error {
 public:
  explicit Error(Diagnosis diagnosis);
  explicit Error(std::vector<Diagnosis> diagnoses);

  [[nodiscard]] Fault fault() const noexcept { return diagnoses_.front().fault; }
  [[nodiscard]] const std::vector<Diagnosis>& diagnoses() const noexcept { return diagnoses_; }

 private:
  std::vector<Diagnosis> diagnoses_;
};

/// Reports the system call that just failed, as "WHERE: cannot ACTION: <errno's text>".
[[noreturn]] void throw_errno(std::string_view where, std::string_view action,
                              Fault fault = Fault::system);

/// States an invariant of gpurun's own code. Never use it on input.
void ensure(bool holds, std::string_view invariant, const char* file = __builtin_FILE(),
            int line = __builtin_LINE());

}  // namespace gpurun
