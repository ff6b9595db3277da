#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/schema/node.h"
#include "common/schema/suggest.h"
#include "common/text/formatting.h"
#include "runner/cli/launch_flags.h"
#include "runner/devices/system_file.h"
#include "runner/supervise/rendezvous/secret.h"
#include "runner/workload/run_job.h"

namespace gpurun {
namespace {

using std::chrono::seconds;

constexpr int kMostNodes = 100'000;
constexpr int kLastPort = 65535;
constexpr int kStaticPort = 29500;
constexpr int kC10dPort = 29400;

/// The settings of --rdzv-conf.
class Settings {
 public:
  explicit Settings(const std::string& text) {
    const std::vector<std::string> keys = {"timeout",
                                           "join_timeout",
                                           "last_call_timeout",
                                           "read_timeout",
                                           "heartbeat_timeout",
                                           "keep_alive_interval",
                                           "keep_alive_max_attempt",
                                           "close_timeout",
                                           "is_host",
                                           "store_type",
                                           "use_libuv"};
    for (const std::string_view item : flag_items(text)) {
      const std::size_t equals = item.find('=');
      const std::string key(trimmed(item.substr(0, equals)));
      if (std::ranges::count(keys, key) == 0) {
        const std::string nearest = schema::nearest_name(key, keys);
        refuse_flag("rdzv-conf", fmt::format("neither static nor c10d has a setting '{}'", key),
                    nearest.empty() ? "choose among " + joined(keys, ", ")
                                    : fmt::format("did you mean {}?", nearest));
      }
      if (equals == std::string::npos) {
        refuse_flag("rdzv-conf", key + " has no value", fmt::format("write {}=VALUE", key));
      }
      values_[key] = schema::lowercase(std::string(trimmed(item.substr(equals + 1))));
    }
  }

  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  [[nodiscard]] std::string text(const std::string& key, const std::string& otherwise) const {
    return has(key) ? values_.at(key) : otherwise;
  }
  [[nodiscard]] std::int64_t number(const std::string& key, std::int64_t otherwise,
                                    int least = 1) const {
    if (!has(key)) return otherwise;
    return flag_number("rdzv-conf", values_.at(key), least, 10'000'000, ", as " + key + " is");
  }
  [[nodiscard]] std::optional<bool> truth(const std::string& key) const {
    if (!has(key)) return std::nullopt;
    const auto is_among = [&](std::string_view words) {
      return std::ranges::count(split(words, ' '), values_.at(key)) > 0;
    };
    if (is_among("1 true t yes y")) return true;
    if (is_among("0 false f no n")) return false;
    refuse_flag("rdzv-conf", fmt::format("{} is '{}'", key, values_.at(key)),
                "write true or false");
  }

 private:
  std::map<std::string, std::string> values_;
};

void read_range(const LaunchFlags& words, RendezvousOptions& rendezvous) {
  const std::string text = words.flag("nnodes", "1");
  const std::size_t colon = text.find(':');
  rendezvous.least_nodes = flag_number("nnodes", text.substr(0, colon), 1, kMostNodes);
  rendezvous.most_nodes =
      colon == std::string::npos
          ? rendezvous.least_nodes
          : flag_number("nnodes", text.substr(colon + 1), rendezvous.least_nodes, kMostNodes);
  if (rendezvous.least_nodes > 1 && words.has("standalone")) {
    refuse_flag("standalone", "it means one node, and --nnodes asks for more",
                "remove one of the two");
  }
}

void read_times(const Settings& settings, RendezvousOptions& rendezvous) {
  rendezvous.timeout = seconds(
      settings.number("join_timeout", settings.number("timeout", rendezvous.timeout.count())));
  rendezvous.last_call =
      seconds(settings.number("last_call_timeout", rendezvous.last_call.count(), 0));
  rendezvous.read_timeout =
      seconds(settings.number("read_timeout", rendezvous.read_timeout.count()));
  // Leaving takes no time, so any limit on it is met.
  static_cast<void>(settings.number("close_timeout", 0, 0));
  if (settings.has("keep_alive_interval") || settings.has("keep_alive_max_attempt") ||
      settings.has("heartbeat_timeout")) {
    // What is not given is as under torchrun.
    rendezvous.silence = seconds(settings.number("keep_alive_interval", 5) *
                                     settings.number("keep_alive_max_attempt", 3) +
                                 settings.number("heartbeat_timeout", 5));
  }
}

/// Returns whether the flags name a port, which may be 0 for any that is free.
bool read_address(const LaunchFlags& words, RendezvousOptions& rendezvous) {
  rendezvous.host = words.flag("master-addr");
  bool has_port = words.has("master-port");
  if (has_port)
    rendezvous.port = flag_number("master-port", words.flag("master-port"), 0, kLastPort);
  if (!words.has("rdzv-endpoint")) return has_port;
  const std::string endpoint = words.flag("rdzv-endpoint");
  const std::size_t colon = endpoint.find(':');
  if (endpoint.starts_with('[') || endpoint.rfind(':') != colon) {
    refuse_flag("rdzv-endpoint", "gpurun launch cannot honour an IPv6 address",
                "write HOST or HOST:PORT, with a name or an IPv4 address");
  }
  rendezvous.host = endpoint.substr(0, colon);
  if (colon == std::string::npos) return has_port;
  rendezvous.port = flag_number("rdzv-endpoint", endpoint.substr(colon + 1),
                                rendezvous.least_nodes > 1 ? 1 : 0, kLastPort, ", as a port is");
  return true;
}

/// An id says which nodes belong together. Without one they must run the same: a script counts by
/// its text, since each node may keep it at another path.
std::string key_of(const LaunchFlags& words, const std::string& id) {
  std::vector<std::string> in_common = {id};
  if (id == "none") {
    const std::filesystem::path script = words.script.front();
    std::error_code ignored;
    const bool is_file = !words.has("module") && std::filesystem::is_regular_file(script, ignored);
    in_common.push_back(is_file ? read_file_or_empty(script) : script.string());
    in_common.insert(in_common.end(), words.script.begin() + 1, words.script.end());
  }
  return rendezvous_key(find_secret(own_environment()), in_common);
}

}  // namespace

void read_nodes(const LaunchFlags& words, LaunchOptions& options) {
  RendezvousOptions rendezvous;
  read_range(words, rendezvous);
  const Settings settings(words.flag("rdzv-conf"));
  read_times(settings, rendezvous);
  if (const std::optional<bool> libuv = settings.truth("use_libuv")) {
    options.context.store_variables = {{"USE_LIBUV", *libuv ? "1" : "0"}};
  }
  if (words.has("standalone")) {
    const std::string uuid = read_file_or_empty("/proc/sys/kernel/random/uuid");
    options.context.run_id = uuid.substr(0, uuid.find('\n'));
    options.address = words.flag("local-addr");
    return;
  }
  options.context.run_id = words.has("rdzv-id") ? words.flag("rdzv-id") : "none";
  const bool is_static = words.choice("rdzv-backend", {"static", "c10d"},
                                      "its nodes meet without a server such as etcd") == "static";
  const bool has_port = read_address(words, rendezvous);
  const std::optional<bool> is_host = settings.truth("is_host");
  if (is_static) {
    // As under torchrun, ranks that are given leave no room for a range.
    rendezvous.least_nodes = rendezvous.most_nodes;
    if (words.has("node-rank")) {
      rendezvous.node =
          flag_number("node-rank", words.flag("node-rank"), 0, rendezvous.most_nodes - 1);
    }
  } else {
    rendezvous.own_address = words.flag("local-addr");
    rendezvous.elastic = words.flag("nnodes").find(':') != std::string::npos;
  }
  if (!rendezvous.node && is_host == true) rendezvous.node = 0;
  rendezvous.may_host = is_host != false;
  rendezvous.hands_port_on = is_static || !words.has("rdzv-endpoint");

  // Nobody could find a node on a port that it draws itself.
  if (rendezvous.most_nodes == 1 ||
      (rendezvous.least_nodes == 1 && has_port && rendezvous.port == 0)) {
    options.address = rendezvous.own_address;
    if (!rendezvous.hands_port_on) return;
    if (options.address.empty()) options.address = rendezvous.host;
    options.port = rendezvous.port;
    return;
  }
  if (settings.text("store_type", "tcp") != "tcp") {
    refuse_flag("rdzv-conf", "the nodes of gpurun launch meet over TCP, and by no other store_type",
                "remove store_type, and write --rdzv-endpoint HOST:PORT");
  }
  if (rendezvous.host.empty()) rendezvous.host = "127.0.0.1";
  if (rendezvous.port == 0) rendezvous.port = is_static ? kStaticPort : kC10dPort;
  // A late node has to find the port still open.
  if (rendezvous.elastic) rendezvous.hands_port_on = false;
  rendezvous.key = key_of(words, options.context.run_id);
  options.rendezvous = rendezvous;
}

}  // namespace gpurun
