#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "common/core/error.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/text/formatting.h"
#include "runner/cli/launch_flags.h"
#include "runner/job/command_words.h"
#include "runner/launch/process_spec.h"
#include "runner/plan/cpu_assignment.h"
#include "runner/supervise/exit_text.h"
#include "runner/workload/run_job.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kMostWorkers = 1024;
constexpr int kLongestGrace = 7 * 24 * 3600;

/// Those that gpurun can catch, and has no other use for.
constexpr std::array kStopSignals = {SIGTERM, SIGINT,  SIGHUP, SIGQUIT, SIGUSR1,  SIGUSR2,
                                     SIGALRM, SIGXCPU, SIGURG, SIGPWR,  SIGWINCH, SIGABRT};

/// As torchrun has it: `$local_rank` and `${local_rank}` are replaced, and `$$` is a dollar sign.
std::string word_of(std::string_view argument) {
  constexpr std::string_view kBare = "$local_rank";
  constexpr std::string_view kBraced = "${local_rank}";
  std::string word;
  std::string text;
  while (!argument.empty()) {
    const unsigned char next = argument.size() > kBare.size() ? argument[kBare.size()] : ' ';
    const bool bare = argument.starts_with(kBare) && std::isalnum(next) == 0 && next != '_';
    if (bare || argument.starts_with(kBraced)) {
      word += text_and_variable(std::exchange(text, {}), "local_rank");
      argument.remove_prefix((bare ? kBare : kBraced).size());
    } else {
      text += argument.front();
      argument.remove_prefix(argument.starts_with("$$") ? 2 : 1);
    }
  }
  return word + literal_word(text);
}

/// The words are shown and stored, so a secret that the user's shell has put into one becomes its
/// variable again.
std::string word_without_secret(const std::string& argument, const EnvironmentMap& environment) {
  constexpr std::size_t kShortestSecret = 8;
  for (const auto& entry : environment) {
    const auto is_in_name = [&](const char* part) {
      return entry.first.find(part) != std::string::npos;
    };
    const std::string& value = entry.second;
    if (value.size() < kShortestSecret || !schema::is_variable_name(entry.first) ||
        std::ranges::none_of(std::array{"TOKEN", "KEY", "SECRET", "PASS"}, is_in_name) ||
        (argument != value && !argument.ends_with('=' + value))) {
      continue;
    }
    return word_of(argument.substr(0, argument.size() - value.size())) + "${" + entry.first + "}";
  }
  return word_of(argument);
}

std::string interpreter() {
  if (const auto chosen = own_variable("PYTHON_EXEC"); !chosen.empty()) return std::string(chosen);
  const std::optional<fs::path> found = find_program({"python", "python3"});
  return found ? found->filename().string() : "python";
}

fs::path temporary_runs() {
  std::string name = (fs::temp_directory_path() / "gpurun-runs-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) throw_errno(name, "create a folder for the logs");
  return name;
}

/// torchrun needs no folder that it can write to, and a container's often is none.
fs::path default_runs(Console& console) {
  if (::access(::access("runs", F_OK) == 0 ? "runs" : ".", W_OK) == 0) return "runs";
  fs::path runs = temporary_runs();
  console.print(
      fmt::format("This folder is not writable, so the run is kept in {}.\n", runs.string()));
  return runs;
}

class Launch {
 public:
  explicit Launch(LaunchFlags words) : words_(std::move(words)) {
    read_script();
    read_workers();
    read_binding();
    read_signals();
    read_nodes(words_, options_);
    options_.context.role = flag("role", "default");
    options_.context.one_thread_each = true;
    options_.context.virtual_local_rank = has("virtual-local-rank");
    options_.output = read_redirects(words_, options_.context);
    job_.recovery.stall_timeout.reset();
    job_.recovery.restarts = flag_number("max-restarts", flag("max-restarts", "0"), 0, 1000);
    const char* inherited = std::getenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT");
    job_.recovery.grace = std::chrono::seconds(flag_number(
        "shutdown-timeout", flag("shutdown-timeout", inherited != nullptr ? inherited : "30"), 0,
        kLongestGrace));
    if (!schema::parse_number(flag("monitor-interval", "0"))) {
      refuse_flag("monitor-interval", "this is not a number of seconds", "remove it");
    }
  }

  int run(Console& console) {
    if (flag("log-dir") == "/dev/null") return run_without_logs(console);
    options_.runs = has("log-dir") ? fs::path(flag("log-dir")) : default_runs(console);
    return run_node({.launch = options_}, console);
  }

 private:
  int run_node(const RunRequest& request, Console& console) const {
    try {
      return run_job(job_, request, console);
    } catch (const FinishedWithoutNode&) {
      console.print("The job has finished without needing this node.\n");
      return 0;
    }
  }

  int run_without_logs(Console& console) {
    options_.runs = temporary_runs();
    std::error_code ignored;
    try {
      const int code = run_node({.verbosity = Verbosity::quiet, .launch = options_}, console);
      fs::remove_all(options_.runs, ignored);
      return code;
    } catch (const Error&) {
      fs::remove_all(options_.runs, ignored);
      throw;
    }
  }

  [[nodiscard]] bool has(std::string_view name) const { return words_.has(name); }
  [[nodiscard]] std::string flag(std::string_view name, const std::string& otherwise = "") const {
    return words_.flag(name, otherwise);
  }

  void read_script() {
    if (words_.script.empty() || words_.script.front().empty()) {
      throw Error({Fault::invalid_job, "", "no script is given",
                   "run `gpurun launch [FLAGS] SCRIPT [ARGS]`"});
    }
    if (has("run-path")) {
      words_.flags.erase("module");
      words_.flags.erase("no-python");
    }
    // It decides only what a worker inherits from torchrun's own Python, and gpurun has none.
    static_cast<void>(words_.choice("start-method", {"spawn", "fork", "forkserver"}));
    if (has("module") && has("no-python")) {
      refuse_flag("no-python", "it contradicts --module, which needs Python",
                  "remove one of the two");
    }
    std::vector<std::string>& words = job_.command.words;
    if (!has("no-python")) words = {literal_word(interpreter()), "-u"};
    if (has("module")) words.emplace_back("-m");
    const EnvironmentMap environment = own_environment();
    for (const std::string& argument : words_.script) {
      words.push_back(word_without_secret(argument, environment));
    }
    job_.command.workdir = fs::current_path();
    const std::string& script = words_.script.front();
    job_.name = has("module") ? script : fs::path(script).stem().string();
    if (!is_folder_name(job_.name + "-node99999") || job_.name.starts_with('.')) job_.name = "job";
  }

  void read_workers() {
    const std::string wish = flag("nproc-per-node", "1");
    ResourcesSpec& resources = job_.resources;
    job_.experiment.places.by_key["resources.workers"] = "--nproc-per-node";
    if (wish == "gpu" || wish == "auto") {
      resources.per_gpu = true;
      options_.without_gpus = wish == "gpu" ? WithoutGpus::refuse : WithoutGpus::one_per_cpu;
    } else if (wish == "cpu") {
      resources.workers = usable_cpus(probe_host());
    } else {
      resources.workers =
          flag_number("nproc-per-node", wish, 1, kMostWorkers, ", gpu, cpu or auto");
    }
  }

  void read_binding() {
    if (!has("numa-binding")) return;
    // In the order of NumaBinding.
    const std::vector<std::string> names = {"node", "socket", "exclusive", "core-complex"};
    const auto chosen = std::ranges::find(names, words_.choice("numa-binding", names));
    options_.context.binding = static_cast<NumaBinding>(chosen - names.begin());
    options_.context.cpus = probe_cpu_places();
  }

  void read_signals() {
    if (!has("signals-to-handle")) return;
    options_.context.stop_signals = flag("signals-to-handle");
    for (const std::string_view name : flag_items(options_.context.stop_signals)) {
      const auto* signal = std::ranges::find(kStopSignals, name, signal_name);
      if (signal == kStopSignals.end()) {
        refuse_flag("signals-to-handle", fmt::format("'{}' is no signal that can stop a job", name),
                    "choose among " + joined(kStopSignals, ", ", signal_name));
      }
      options_.stop_signals.insert(*signal);
    }
  }

  LaunchFlags words_;
  Job job_;
  LaunchOptions options_;
};

}  // namespace

int launch_command(const std::vector<std::string>& words, Console& console) {
  LaunchFlags read = read_launch_flags(words, own_environment());
  if (!read.flags.contains("help")) return Launch(std::move(read)).run(console);
  print_result(launch_help());
  return 0;
}

}  // namespace gpurun
