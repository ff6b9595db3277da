#include "trainer/pretrained/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>

#include "common/core/error.h"
#include "common/core/files.h"

namespace gpurun::hub {
namespace {

/// The value of the first that is set and not empty.
std::string variable(const Variables& own, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = own.contains(name) ? own.at(name).c_str() : std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_on(const Variables& own, std::initializer_list<const char*> names) {
  const std::string value = variable(own, names);
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* on) { return ::strcasecmp(value.c_str(), on) == 0; });
}

void read_seconds(const Variables& own, const char* name, Settings::Duration& duration) {
  constexpr long kLongest = 600;
  const long seconds = std::strtol(variable(own, {name}).c_str(), nullptr, 10);
  if (seconds > 0) duration = std::chrono::seconds(std::min(seconds, kLongest));
}

/// As Python does it: `~`, and then `$NAME` and `${NAME}`. What is not known stays as it is.
std::string expand_path(const Variables& own, std::string text) {
  if (text.starts_with('~')) {
    const std::string user = text.substr(1, text.find('/') - 1);
    std::string home = user.empty() ? variable(own, {"HOME"}) : "";
    if (home.empty()) {
      const passwd* entry = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str());
      if (entry != nullptr) home = entry->pw_dir;
    }
    if (!home.empty()) text.replace(0, 1 + user.size(), home);
  }
  for (std::size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const std::size_t braces = text[at + 1] == '{' ? 1 : 0;
    const std::size_t first = at + 1 + braces;
    std::size_t end = first;
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_') ++end;
    const char* value = std::getenv(text.substr(first, end - first).c_str());
    if (value == nullptr || (braces == 1 && text[end] != '}')) {
      ++at;
    } else {
      text.replace(at, end + braces - at, value);
      at += std::string_view(value).size();
    }
  }
  return text;
}

std::filesystem::path path_in(const Variables& own, std::initializer_list<const char*> names,
                              const std::filesystem::path& otherwise) {
  const std::string value = variable(own, names);
  return expand_path(own, value.empty() ? otherwise.string() : value);
}

std::string without_spaces_around(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first));
}

void read_token(const Variables& own, const std::filesystem::path& file, Settings& settings) {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    settings.token = without_spaces_around(variable(own, {name}));
    settings.token_source = name;
    if (!settings.token.empty()) return;
  }
  // In a shared HF_HOME it may be another user's, and public models need none.
  if (::access(file.c_str(), R_OK) != 0) return;
  settings.token = without_spaces_around(MappedFile(file, Fault::invalid_job).text());
  settings.token_source = file.string();
}

}  // namespace

Settings settings_from_environment(const Variables& own) {
  Settings settings;
  const auto home =
      path_in(own, {"HF_HOME"}, path_in(own, {"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  settings.cache = std::filesystem::absolute(
      path_in(own, {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"));
  if (const std::string endpoint = variable(own, {"HF_ENDPOINT"}); !endpoint.empty()) {
    settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  if (!is_on(own, {"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) {
    read_token(own, path_in(own, {"HF_TOKEN_PATH"}, home / "token"), settings);
  }
  settings.certificates = variable(own, {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  settings.offline = is_on(own, {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.symlinks = !is_on(own, {"HF_HUB_DISABLE_SYMLINKS"});
  read_seconds(own, "HF_HUB_ETAG_TIMEOUT", settings.answer_timeout);
  read_seconds(own, "HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_timeout);
  return settings;
}

}  // namespace gpurun::hub
