#include "trainer/pretrained/hub/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "common/core/error.h"

namespace gpurun::hub {
namespace {

constexpr int kMostRedirects = 10;
/// In a row, without a new byte.
constexpr int kMostTries = 5;

}  // namespace

Client::Client(Settings settings, std::string repository, std::string where, OnProgress on_progress)
    : settings_(std::move(settings)),
      repository_(std::move(repository)),
      where_(std::move(where)),
      on_progress_(std::move(on_progress)) {}

RemoteFile Client::look_up(const std::string& revision, const std::string& file,
                           Patience patience) {
  Request request = request_for(revision, file);
  const Progress progress{.file = file};
  if (patience == Patience::quick) request.timeout = settings_.quick_timeout;
  const auto attempt = [&] { return follow_redirects(request); };
  const Answer answer = patience == Patience::quick ? attempt() : retry(attempt, progress);
  if (!answer.failure.empty()) refuse(answer, revision, progress);

  RemoteFile remote{.name = file, .commit = answer.commit()};
  const std::string code = answer.header("x-error-code");
  if (answer.status == 404 && !answer.headers.contains("x-linked-etag") &&
      (code.empty() || code == "EntryNotFound")) {
    const bool certain = !code.empty() && !remote.commit.empty();
    remote.state = certain ? RemoteFile::State::absent : RemoteFile::State::not_found;
  } else if (answer.status == 200 || !answer.redirect.empty()) {
    remote.hash = answer.file_hash();
    remote.size = answer.file_size();
    if (remote.commit.empty() || remote.hash.empty()) {
      throw Error({Fault::missing_resource, where_,
                   fmt::format("{} does not answer as a hub does: it gives no {} for {}",
                               quote(answer.origin), remote.commit.empty() ? "commit" : "hash",
                               quote(file)),
                   "check HF_ENDPOINT, and whether a proxy or a login page is in the way"});
    }
  } else {
    refuse(answer, revision, progress);
  }
  if (is_commit(revision) && !remote.commit.empty() && remote.commit != revision) {
    throw Error(
        {Fault::missing_resource, where_,
         fmt::format("asked for commit {}, the hub answers with {}", revision, remote.commit),
         "use that commit, or set HF_ENDPOINT to a hub that keeps earlier ones"});
  }
  answered_ = true;
  return remote;
}

void Client::download(const RemoteFile& file, std::int64_t have,
                      const std::function<void(std::int64_t, std::string_view)>& write) {
  Progress progress{.file = file.name, .done = have, .total = file.size.value_or(0)};
  Request request = request_for(file.commit, file.name);
  request.tick = [&] { report(progress); };
  request.receive = [&](std::int64_t offset, std::string_view bytes) {
    write(offset, bytes);
    progress.done = std::max(progress.done, offset + std::ssize(bytes));
    report(progress);
  };
  // Each try starts at the hub, since the link that it redirects to expires.
  const auto attempt = [&] {
    request.first_byte = progress.done;
    Answer answer = follow_redirects(request);
    if (progress.done == file.size) return Answer{{.status = 200}};
    if (answer.failure.empty() && answer.status / 100 == 2 && file.size) {
      answer.failure = "the answer ended before the file did";
    }
    return answer;
  };
  const Answer answer = retry(attempt, progress);
  // 416 says that nothing lies beyond what is here. The hash will tell.
  if (!answer.failure.empty() || (answer.status / 100 != 2 && answer.status != 416)) {
    refuse(answer, file.commit, progress);
  }
}

void Client::report(const Progress& progress) const {
  if (on_progress_) on_progress_(progress);
}

void Client::pause(Settings::Duration duration, const Progress& progress) const {
  constexpr Settings::Duration kStep(200);
  for (; duration.count() > 0; duration -= kStep) {
    report(progress);
    std::this_thread::sleep_for(std::min(duration, kStep));
  }
}

Request Client::request_for(const std::string& revision, const std::string& file) const {
  if (origin_of(settings_.endpoint).empty()) {
    // Its value may hold a password.
    throw Error({Fault::invalid_job, "HF_ENDPOINT", "this is not the address of a web server",
                 "write it as https://HOST, or unset it"});
  }
  if (std::ranges::any_of(settings_.token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw Error({Fault::invalid_job, settings_.token_source,
                 "the token holds a space, a line end or another character that no token has",
                 "copy the token again"});
  }
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_,
                             url_encode(revision), url_encode(file, "/")),
          .certificates = settings_.certificates,
          .timeout = settings_.answer_timeout,
          .stall_timeout = settings_.stall_timeout};
}

Client::Answer Client::follow_redirects(Request request) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + request.timeout;
  const std::string hub = origin_of(settings_.endpoint);
  Answer answer{{}, hub};
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    request.token = answer.from_hub ? settings_.token : "";
    Response response = session_.send(request);
    // The hub states these beside its redirect, and its word goes before that of the next server.
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (answer.headers.contains(name)) response.headers[name] = answer.header(name);
    }
    static_cast<Response&>(answer) = std::move(response);
    if (answer.redirect.empty()) return answer;
    if (!request.receive) {
      if (!answer.commit().empty() && !answer.file_hash().empty() && answer.file_size()) {
        return answer;
      }
      request.timeout = std::max(Settings::Duration(1),
                                 std::chrono::ceil<Settings::Duration>(deadline - Clock::now()));
    }
    const std::string next = origin_of(answer.redirect);
    if (next.empty() || (answer.origin.starts_with("https:") && !next.starts_with("https:"))) {
      throw Error({Fault::missing_resource, where_,
                   quote(answer.origin) + " redirects to an address that is not of HTTPS",
                   "check HF_ENDPOINT and your proxy"});
    }
    request.url = answer.redirect;
    answer.origin = next;
    answer.from_hub = next == hub;
  }
  throw Error({Fault::missing_resource, where_,
               fmt::format("{} redirects more than {} times", quote(hub), kMostRedirects),
               "check HF_ENDPOINT and your proxy"});
}

Client::Answer Client::retry(const std::function<Answer()>& attempt,
                             const Progress& progress) const {
  int failures = 0;
  Settings::Duration limited{};
  while (true) {
    const std::int64_t before = progress.done;
    Answer answer = attempt();
    const int status = answer.status;
    const bool expired_link = !answer.from_hub && status == 403;
    const bool may_pass =
        !answer.failure.empty() || status == 408 || status == 429 || status >= 500 || expired_link;
    if (!may_pass || answer.untrusted) return answer;

    failures = progress.done > before ? 1 : failures + 1;
    Settings::Duration wait = settings_.first_pause * (1 << std::min(failures - 1, 6));
    Progress waiting = progress;
    if (const auto asked = answer.retry_after(); status == 429 || (status == 503 && asked)) {
      wait = std::max<Settings::Duration>(wait, asked.value_or(std::chrono::seconds(0)));
      limited += wait;
      if (limited > settings_.rate_limit_timeout) return answer;
      waiting.waiting_for = "the hub's rate limit";
    } else {
      if (failures >= kMostTries) return answer;
      waiting.waiting_for = "the next try";
    }
    pause(wait, waiting);
  }
}

}  // namespace gpurun::hub
