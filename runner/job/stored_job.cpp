#include "runner/job/stored_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/schema/emit.h"
#include "common/schema/parse.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "runner/job/command_secrets.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using schema::Node;

constexpr const char* kFormat = "1";
/// No job that a user wrote has this, since it is not the name of a variable.
constexpr std::string_view kMark = "${private:";
constexpr std::string_view kSwept = "env.";
constexpr const char* kCommand = "command";
/// Under which the secrets of a `command` are kept. No variable has this name.
constexpr const char* kOfCommand = "the command";
/// All arguments of `notify` are hidden, since the address of a chat's webhook is its password.
constexpr const char* kNotify = "notify";
constexpr const char* kOfNotify = "the notifying command";

std::string mark_of(std::size_t position) { return fmt::format("{}{}}}", kMark, position + 1); }

/// Visits the values of `env`, also those that the listed trials of a sweep set.
void for_each_value(Node& map, const std::function<void(const std::string&, Node&)>& visit) {
  for (Node& item : map.items) {
    if (item.key == "env") {
      for (Node& value : item.items) visit(value.key, value);
    } else if (item.key.starts_with(kSwept)) {
      visit(item.key.substr(kSwept.size()), item);
    } else if (item.key == "sweep" && item.is_list()) {
      for (Node& trial : item.items) for_each_value(trial, visit);
    }
  }
}

/// Visits `command` and `notify`, also those of the listed trials.
void for_each_command(Node& map, const std::function<void(Node&)>& visit) {
  for (Node& item : map.items) {
    if (item.key == kCommand || item.key == kNotify) visit(item);
    if (item.key != "sweep" || !item.is_list()) continue;
    for (Node& trial : item.items) for_each_command(trial, visit);
  }
}

/// A line counts as one word.
std::vector<std::string> words_of(const Node& command) {
  if (!command.is_list()) return {command.text};
  std::vector<std::string> words;
  words.reserve(command.items.size());
  for (const Node& word : command.items) words.push_back(word.text);
  return words;
}

[[noreturn]] void refuse_variable(const Node& value, const std::string& name,
                                  const std::string& cause) {
  const bool of_command = name == kOfCommand || name == kOfNotify;
  throw Error({Fault::invalid_job, value.where,
               fmt::format("{} {} is kept apart from this job, {}",
                           of_command ? "a secret of" : "the value of", name, cause),
               "run the job in the folder where gpurun stored it, or give the value here" +
                   (of_command ? "" : fmt::format(" or with --set env.{}=VALUE", name))});
}

Node read_values(const fs::path& file) {
  const Node stored =
      schema::parse(MappedFile(file, Fault::invalid_job).text(), {.name = file.string()});
  const Node* format = stored.find("format");
  const Node* values = stored.find("values");
  if (format != nullptr && format->text == kFormat && values != nullptr) return *values;
  throw Error({.fault = Fault::invalid_job, .cause = "damaged, or of a newer gpurun"});
}

/// By the variable's name, or the form of its value.
bool is_credential(const std::string& name, const std::string& value) {
  constexpr std::array kSecretWords = {"token_",  "key_", "secret_", "pass_",       "password_",
                                       "passwd_", "pwd_", "auth_",   "credentials_"};
  const std::string words = schema::lowercase(name) + '_';
  const auto is_in_name = [&](const char* part) { return words.find(part) != std::string::npos; };
  // As in `postgres://user:password@host`.
  const bool has_login = value.find('@', value.find("://")) != std::string::npos;
  return has_login || std::ranges::any_of(kSecretWords, is_in_name);
}

}  // namespace

fs::path private_env_file(const fs::path& job) {
  return job.parent_path() / ("." + job.stem().string() + ".env");
}

std::string hide_env(Node& document) {
  std::map<std::string, std::vector<Node>> hidden;
  const auto hide = [&](const std::string& name, const std::string& text) {
    std::vector<Node>& known = hidden[name];
    const auto position =
        static_cast<std::size_t>(std::ranges::find(known, text, &Node::text) - known.begin());
    if (position == known.size()) known.push_back(Node::string(text));
    return mark_of(position);
  };
  for_each_value(document, [&](const std::string& name, Node& value) {
    const std::string& text = value.text;
    if (text.empty() || text.starts_with(kMark) || only_names_a_variable(text)) return;
    value.text = hide(name, text);
    value.quoted = true;
  });
  for_each_command(document, [&](Node& command) {
    std::vector<std::string> words = words_of(command);
    if (command.key == kNotify) {
      for (std::size_t i = 1; i < words.size(); ++i) words[i] = hide(kOfNotify, words[i]);
    } else {
      words = replace_secrets(words,
                              [&](const std::string& secret) { return hide(kOfCommand, secret); });
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
      Node& word = command.is_list() ? command.items[i] : command;
      word.quoted = word.quoted || word.text != words[i];
      word.text = words[i];
    }
  });
  if (hidden.empty()) return "";
  Node stored = Node::map();
  stored.add("format", Node::literal(kFormat));
  Node& values = stored.add("values", Node::map());
  for (const auto& [name, known] : hidden) values.add(name, Node::list(known));
  return schema::to_yaml(stored);
}

void restore_env(Node& document, const fs::path& job) {
  std::error_code ignored;
  const fs::path file = private_env_file(fs::weakly_canonical(job, ignored));
  std::optional<Node> values;
  const auto look_up = [&](const std::string& name, const Node& value, const std::string& mark) {
    try {
      if (!values) values = read_values(file);
    } catch (const Error& error) {
      refuse_variable(value, name,
                      fmt::format("in {}: {}", file.string(), error.diagnoses().front().cause));
    }
    const Node* known = values->find(name);
    for (std::size_t i = 0; known != nullptr && i < known->items.size(); ++i) {
      if (mark == mark_of(i)) return known->items[i].text;
    }
    refuse_variable(value, name, fmt::format("and {} lacks it", file.string()));
  };
  for_each_value(document, [&](const std::string& name, Node& value) {
    if (!value.text.starts_with(kMark)) return;
    value.text = look_up(name, value, value.text);
    value.quoted = !schema::parse_number(value.text);  // As a sweep's table shows it.
  });
  for_each_command(document, [&](Node& command) {
    for (Node& word : command.items) {
      std::string& text = word.text;
      for (std::size_t at = 0; (at = text.find(kMark, at)) != std::string::npos;) {
        const std::string mark = text.substr(at, text.find('}', at) + 1 - at);
        const std::string secret =
            look_up(command.key == kNotify ? kOfNotify : kOfCommand, word, mark);
        text.replace(at, mark.size(), secret);
        at += secret.size();
      }
    }
  });
}

bool sweeps_a_secret(const Node& swept) {
  Node trial = Node::map();
  trial.add(swept.key, swept);
  bool secret = swept.key == kCommand && !secrets_in(words_of(swept)).empty();
  for_each_value(trial, [&](const std::string& name, const Node& value) {
    secret = secret || is_credential(name, value.text);
  });
  return secret;
}

std::string without_values(std::string text, const std::map<std::string, std::string>& env) {
  // A shorter value counts only as a word of its own, and a short number could be any figure.
  constexpr std::size_t kDistinctive = 8;
  const auto is_in_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  // The longest first, since one value may hold another.
  std::vector<std::pair<std::string, std::string>> variables(env.begin(), env.end());
  std::ranges::stable_sort(variables, std::greater(),
                           [](const auto& variable) { return variable.second.size(); });
  for (const auto& [name, value] : variables) {
    const bool distinctive = value.size() >= kDistinctive;
    if (!distinctive && !is_credential(name, value) && schema::parse_number(value)) continue;
    if (value.size() < 3) continue;
    const std::string variable = "${" + name + "}";
    for (std::size_t at = 0; (at = text.find(value, at)) != std::string::npos;) {
      const bool whole = distinctive || !(is_in_word(at - 1) || is_in_word(at + value.size()));
      if (whole) text.replace(at, value.size(), variable);
      at += whole ? variable.size() : 1;
    }
  }
  return text;
}

namespace fs = std::filesystem;

std::vector<StoredFile> StoredJob::files(const fs::path& path) const {
  if (private_env.empty()) return {{path, text}};
  return {{private_env_file(path), private_env, FileAccess::owner}, {path, text}};
}

StoredJob job_to_store(const Job& job) {
  schema::Node document = job_document(job);
  std::string values = hide_env(document);
  return {schema::to_yaml(document), std::move(values)};
}

bool has_secrets(const Job& job) {
  if (job.sweep) return std::ranges::any_of(job.sweep->trials, has_secrets, &SweepTrial::job);
  return !job.env.empty() || !secrets_in(job.command.words).empty() || job.notify.size() > 1;
}

std::string without_secrets(const std::string& text, const Job& job) {
  std::map<std::string, std::string> values = job.env;
  int number = 0;
  for (const std::string& secret : secrets_in(job.command.words)) {
    values["SECRET_" + std::to_string(++number)] = secret;
  }
  return without_values(text, values);
}

void close_logs(const Job& job, const fs::path& logs) {
  if (!has_secrets(job)) return;
  std::error_code ignored;  // Some file systems have no modes.
  fs::create_directories(logs, ignored);
  fs::permissions(logs, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
}

}  // namespace gpurun
