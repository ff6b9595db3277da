// What the user is told when the hub gives no file.
#include <fmt/core.h>

#include "common/core/error.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "trainer/pretrained/hub/client.h"

namespace gpurun::hub {

std::string Client::quote(std::string text) const {
  constexpr std::size_t kLongest = 300;
  const std::string& token = settings_.token;
  for (std::size_t at = 0; !token.empty() && (at = text.find(token, at)) != std::string::npos;) {
    text.replace(at, token.size(), "***");
    at += 3;
  }
  return escape(text.substr(0, kLongest));
}

void Client::refuse(const Answer& answer, const std::string& revision,
                    const Progress& progress) const {
  const auto fail = [&](const std::string& cause, const std::string& remedy) {
    return Error({Fault::missing_resource, where_, cause, remedy});
  };
  // Never the whole URL: a redirect's is signed, and the endpoint's may hold a password.
  const std::string server = quote(answer.origin);
  const std::string file = escape(progress.file);
  const std::string failure = quote(answer.failure);
  if (answer.untrusted) {
    throw fail(fmt::format("the certificate of {} cannot be trusted: {}", server, failure),
               "install ca-certificates, or set SSL_CERT_FILE to your organisation's certificates");
  }
  if (!failure.empty() && progress.done > 0) {
    throw fail(fmt::format("the download of {} from {} broke off after {}: {}", file, server,
                           format_bytes(progress.done), failure),
               "check the network and run it again; the download goes on from there");
  }
  if (!failure.empty()) {
    throw fail(fmt::format("cannot get {} from {}: {}", file, server, failure),
               "check the network, https_proxy and HF_ENDPOINT; or fetch the model on a host that "
               "has a network, and share its cache or name its folder");
  }
  if (answer.status == 429) {
    const auto wait = answer.retry_after();
    throw fail(
        server + " has had too many requests from here",
        fmt::format("try again {}{}",
                    wait ? "in " + format_seconds(static_cast<double>(wait->count())) : "later",
                    settings_.token.empty() ? ", or set HF_TOKEN for a higher limit" : ""));
  }
  const std::string code = answer.header("x-error-code");
  if (code == "RevisionNotFound") {
    throw Error({Fault::invalid_job, where_,
                 fmt::format("the model has no branch, tag or commit `{}`", escape(revision)),
                 "check what follows the @, or leave it out for the branch main"});
  }
  if (code == "GatedRepo" || code == "RepoNotFound" || (answer.from_hub && answer.status == 401)) {
    refuse_access(answer);
  }
  const std::string message = quote(answer.header("x-error-message"));
  throw fail(fmt::format("{} answers the request for {} with status {}{}{}", server, file,
                         answer.status, message.empty() ? "" : ": ", message),
             answer.status >= 500 ? "try again later"
                                  : "check the model's name, what your token may read, HF_ENDPOINT "
                                    "and your proxy");
}

void Client::refuse_access(const Answer& answer) const {
  const bool anonymous = settings_.token.empty();
  const std::string token = "the token in " + settings_.token_source;
  const std::string log_in = "set HF_TOKEN to a token of your account";
  if (answer.header("x-error-code") == "GatedRepo") {
    throw Error({Fault::missing_resource, where_,
                 "this model is gated, and " +
                     (anonymous ? "no token is set" : token + " gives no access to it"),
                 fmt::format("accept its terms on the hub's page for {}, and {}", repository_,
                             anonymous ? log_in : "let the token read gated models")});
  }
  if (!anonymous && answer.status == 401) {
    throw Error({Fault::missing_resource, where_, "the hub does not accept " + token,
                 "make a new token; a public model needs none"});
  }
  // The hub does not tell strangers which it is.
  throw Error({Fault::invalid_job, where_,
               "this is no folder, and the hub has no such model, or it is private",
               "check the spelling; for a private model, " +
                   (anonymous ? log_in : fmt::format("check that {} may read it", token))});
}

}  // namespace gpurun::hub
