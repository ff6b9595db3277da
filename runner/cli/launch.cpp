#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "runner/attempts/program_run.h"
#include "runner/cli/launch_flags.h"
#include "runner/devices/system_file.h"
#include "runner/job/command_words.h"
#include "runner/launch/environment.h"
#include "runner/plan/cpu_division.h"
#include "trainer/core/error.h"
#include "trainer/spec/schema/paths.h"
#include "trainer/spec/schema/scalars.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kMostWorkers = 1024;
constexpr int kMostNodes = 100'000;
constexpr int kLastPort = 65535;
constexpr int kLongestGrace = 7 * 24 * 3600;
constexpr int kStaticPort = 29500;
constexpr int kC10dPort = 29400;

[[noreturn]] void refuse(std::string_view flag, std::string cause, std::string remedy) {
  throw Error(Diagnosis{Fault::invalid_job, fmt::format("--{}", flag), std::move(cause),
                        std::move(remedy)});
}

int number(std::string_view flag, std::string_view text, int least, int most,
           std::string_view others = "") {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc{} && end == text.end() && value >= least && value <= most) return value;
  refuse(flag, fmt::format("'{}' is not a whole number from {} to {}{}", text, least, most, others),
         "see `gpurun launch --help`");
}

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
  explicit Launch(LaunchWords words) : words_(std::move(words)) {
    read_script();
    read_workers();
    read_nodes();
    job_.recovery.stall_timeout.reset();
    job_.recovery.restarts = number("max-restarts", flag("max-restarts", "0"), 0, 1000);
    const char* inherited = std::getenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT");
    job_.recovery.grace = std::chrono::seconds(number(
        "shutdown-timeout", flag("shutdown-timeout", inherited != nullptr ? inherited : "30"), 0,
        kLongestGrace));
    options_.role = flag("role", "default");
    if (!schema::parse_number(flag("monitor-interval", "0"))) {
      refuse("monitor-interval", "this is not a number of seconds", "remove it");
    }
  }

  int run(Console& console) {
    if (flag("log-dir") == "/dev/null") return run_without_logs(console);
    options_.runs = has("log-dir") ? fs::path(flag("log-dir")) : default_runs(console);
    return run_program(job_, {.launch = options_}, console);
  }

 private:
  int run_without_logs(Console& console) {
    options_.runs = temporary_runs();
    std::error_code ignored;
    try {
      const int code = run_program(job_, {.quiet = true, .launch = options_}, console);
      fs::remove_all(options_.runs, ignored);
      return code;
    } catch (const Error&) {
      fs::remove_all(options_.runs, ignored);
      throw;
    }
  }

  [[nodiscard]] bool has(std::string_view name) const { return !flag(name).empty(); }
  [[nodiscard]] std::string flag(std::string_view name, const std::string& otherwise = "") const {
    const auto found = words_.flags.find(name);
    return found != words_.flags.end() ? found->second : otherwise;
  }

  void read_script() {
    if (words_.script.empty() || words_.script.front().empty()) {
      throw Error(Diagnosis{Fault::invalid_job, "", "no script is given",
                            "run `gpurun launch [FLAGS] SCRIPT [ARGS]`"});
    }
    if (has("module") && has("no-python")) {
      refuse("no-python", "it contradicts --module, which needs Python", "remove one of the two");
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
      resources.workers = number("nproc-per-node", wish, 1, kMostWorkers, ", gpu, cpu or auto");
    }
  }

  [[nodiscard]] int count_nodes() const {
    const std::string text = flag("nnodes", "1");
    const std::size_t colon = text.find(':');
    const int nodes = number("nnodes", text.substr(0, colon), 1, kMostNodes);
    if (colon != std::string::npos &&
        number("nnodes", text.substr(colon + 1), 1, kMostNodes) != nodes) {
      refuse("nnodes", "gpurun launch cannot honour a range of nodes",
             "give one number; a job file with `resources.hosts` goes on when a host is lost");
    }
    if (nodes > 1 && has("standalone")) {
      refuse("standalone", "it means one node, and --nnodes asks for more",
             "remove one of the two");
    }
    return nodes;
  }

  void read_nodes() {
    Rendezvous meeting{.nodes = count_nodes(), .id = flag("rdzv-id", "none")};
    options_.run_id = meeting.id.empty() ? "none" : meeting.id;
    if (has("standalone")) {
      const std::string uuid = read_system_file("/proc/sys/kernel/random/uuid");
      options_.run_id = uuid.substr(0, uuid.find('\n'));
      return;
    }
    const std::string backend = flag("rdzv-backend", "static");
    if (backend != "static" && backend != "c10d") {
      refuse("rdzv-backend", fmt::format("gpurun launch cannot honour {}", backend),
             "use c10d, which needs no server of its own");
    }
    read_address(meeting);
    read_patience(meeting);
    // Under c10d, torchrun too goes by the address and the order of arrival.
    if (has("node-rank") && backend == "static") {
      meeting.node = number("node-rank", flag("node-rank"), 0, meeting.nodes - 1);
    }
    if (meeting.nodes > 1) {
      if (meeting.host.empty()) meeting.host = "127.0.0.1";
      if (meeting.port == 0) meeting.port = backend == "c10d" ? kC10dPort : kStaticPort;
      options_.rendezvous = meeting;
    }
    if (backend != "static" && has("rdzv-endpoint")) return;
    options_.address = meeting.host;
    options_.port = meeting.port;
  }

  void read_address(Rendezvous& meeting) const {
    meeting.host = flag("master-addr");
    if (has("master-port")) meeting.port = number("master-port", flag("master-port"), 0, kLastPort);
    if (!has("rdzv-endpoint")) return;
    const std::string endpoint = flag("rdzv-endpoint");
    const std::size_t colon = endpoint.find(':');
    if (endpoint.starts_with('[') || endpoint.rfind(':') != colon) {
      refuse("rdzv-endpoint", "gpurun launch cannot honour an IPv6 address",
             "write HOST or HOST:PORT, with a name or an IPv4 address");
    }
    meeting.host = endpoint.substr(0, colon);
    if (colon == std::string::npos) return;
    meeting.port = number("rdzv-endpoint", endpoint.substr(colon + 1), meeting.nodes > 1 ? 1 : 0,
                          kLastPort, ", as a port is");
  }

  void read_patience(Rendezvous& meeting) const {
    const std::string settings = flag("rdzv-conf");
    for (const std::string_view setting : split(settings, ',')) {
      const std::string_view key = setting.substr(0, setting.find('='));
      if (key != "timeout" && key != "join_timeout") {
        refuse("rdzv-conf", fmt::format("gpurun launch cannot honour {}", key),
               "keep only timeout=SECONDS or join_timeout=SECONDS");
      }
      meeting.patience = std::chrono::seconds(
          number("rdzv-conf", setting.substr(setting.find('=') + 1), 1, 10'000'000));
    }
  }

  LaunchWords words_;
  Job job_;
  LaunchOptions options_;
};

}  // namespace

int launch_command(const std::vector<std::string>& words, Console& console) {
  LaunchWords read = read_launch_words(words, own_environment());
  if (!read.flags.contains("help")) return Launch(std::move(read)).run(console);
  print_result(launch_help());
  return 0;
}

}  // namespace gpurun
