#include "trainer/pretrained/hub/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <exception>

#include "common/core/error.h"
#include "common/core/shared_library.h"
#include "common/core/version.h"

namespace gpurun::hub {
namespace {

/// Linked, it and its thirty libraries would be loaded at every start.
SharedLibrary open_libcurl() {
  std::string reason;
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    try {
      return SharedLibrary(name);
    } catch (const Error& error) {
      if (reason.empty()) reason = error.diagnoses().front().cause;
    }
  }
  throw Error({Fault::missing_resource, "libcurl",
               "a download needs it, and it cannot be loaded: " + reason,
               "install the package libcurl4 (with conda, libcurl), or name a folder that holds "
               "the model"});
}

// The members have short names, since libcurl's header makes macros of some of the long ones.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name that is declared.
#define GPURUN_CURL_FUNCTION(name) \
  decltype(&curl_##name) name = library.get<decltype(&curl_##name)>("curl_" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct Curl {
  SharedLibrary library = open_libcurl();
  GPURUN_CURL_FUNCTION(global_init);
  GPURUN_CURL_FUNCTION(easy_init);
  GPURUN_CURL_FUNCTION(easy_reset);
  GPURUN_CURL_FUNCTION(easy_setopt);
  GPURUN_CURL_FUNCTION(easy_perform);
  GPURUN_CURL_FUNCTION(easy_getinfo);
  GPURUN_CURL_FUNCTION(easy_strerror);
  GPURUN_CURL_FUNCTION(easy_cleanup);
  GPURUN_CURL_FUNCTION(slist_append);
  GPURUN_CURL_FUNCTION(slist_free_all);
  GPURUN_CURL_FUNCTION(url);
  GPURUN_CURL_FUNCTION(url_set);
  GPURUN_CURL_FUNCTION(url_get);
  GPURUN_CURL_FUNCTION(url_cleanup);
  GPURUN_CURL_FUNCTION(free);
  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);
};

const Curl& libcurl() {
  static const Curl curl;
  return curl;
}

/// What libcurl's callbacks share. No exception may pass through its C code.
struct Transfer {
  const Request& request;
  Response response;
  std::int64_t body_bytes = 0;
  std::exception_ptr thrown;

  bool guard(const std::function<void()>& action) noexcept {
    try {
      if (!thrown) action();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }
};

std::size_t on_header(char* bytes, std::size_t, std::size_t size, Transfer* transfer) {
  return transfer->guard([&] { transfer->response.add_line({bytes, size}); }) ? size : 0;
}

std::size_t on_body(char* bytes, std::size_t, std::size_t size, Transfer* transfer) {
  const std::int64_t before = transfer->body_bytes;
  transfer->body_bytes += static_cast<std::int64_t>(size);
  const auto start = transfer->response.body_offset();
  if (!start || *start > transfer->request.first_byte) {
    constexpr std::int64_t kLongestErrorPage = 1 << 20;
    return before < kLongestErrorPage ? size : 0;
  }
  return transfer->guard([&] {
    transfer->request.receive(*start + before, {bytes, size});
  })
             ? size
             : 0;
}

int on_tick(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return transfer->guard(transfer->request.tick) ? 0 : 1;
}

template <typename Value>
void set_option(CURL* handle, CURLoption option, Value value) {
  if (const CURLcode code = libcurl().easy_setopt(handle, option, value); code != CURLE_OK) {
    throw Error({Fault::system, "libcurl",
                 fmt::format("it refuses option {}: {}", static_cast<int>(option),
                             libcurl().easy_strerror(code)),
                 "install your distribution's libcurl"});
  }
}

void set_download_options(CURL* handle, Transfer& transfer) {
  constexpr long kLeastBytesPerSecond = 1024;
  const Request& request = transfer.request;
  set_option(handle, CURLOPT_WRITEFUNCTION, on_body);
  set_option(handle, CURLOPT_WRITEDATA, &transfer);
  set_option(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
  set_option(handle, CURLOPT_XFERINFODATA, &transfer);
  set_option(handle, CURLOPT_NOPROGRESS, 0L);
  set_option(handle, CURLOPT_BUFFERSIZE, 512L * 1024);
  set_option(handle, CURLOPT_LOW_SPEED_LIMIT, kLeastBytesPerSecond);
  set_option(handle, CURLOPT_LOW_SPEED_TIME,
             long{std::chrono::ceil<std::chrono::seconds>(request.stall_timeout).count()});
  if (request.first_byte > 0) {
    set_option(handle, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }
}

}  // namespace

std::string origin_of(const std::string& url) {
  const Curl& curl = libcurl();
  const std::shared_ptr<CURLU> parsed(curl.url(), curl.url_cleanup);
  if (!parsed || curl.url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl.url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::shared_ptr<char> owned(text, curl.free);
    return std::string(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "https" && scheme != "http") return "";
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

Response HttpSession::send(const Request& request) {
  const Curl& curl = libcurl();
  if (!handle_ && curl.started == CURLE_OK) handle_ = {curl.easy_init(), curl.easy_cleanup};
  if (!handle_) throw Error({Fault::system, "libcurl", "it cannot start", "install it again"});
  CURL* handle = handle_.get();
  // At the end, so that the handle keeps neither the token nor a pointer into this frame.
  const std::shared_ptr<void> reset(handle, curl.easy_reset);

  Transfer transfer{request};
  std::array<char, CURL_ERROR_SIZE> message{};
  const std::string authorization = "Authorization: Bearer " + request.token;
  const std::shared_ptr<curl_slist> headers(
      request.token.empty() ? nullptr : curl.slist_append(nullptr, authorization.c_str()),
      curl.slist_free_all);
  set_option(handle, CURLOPT_URL, request.url.c_str());
  set_option(handle, CURLOPT_HTTPHEADER, headers.get());
  set_option(handle, CURLOPT_HEADEROPT, long{CURLHEADER_SEPARATE});  // Not to a proxy's CONNECT.
  // Without TLS there is no CONNECT, and a proxy would read the token.
  if (!request.token.empty() && request.url.starts_with("http:"))
    set_option(handle, CURLOPT_NOPROXY, "*");
  set_option(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set_option(handle, CURLOPT_USERAGENT, fmt::format("gpurun/{}", version()).c_str());
  set_option(handle, CURLOPT_ERRORBUFFER, message.data());
  set_option(handle, CURLOPT_NOSIGNAL, 1L);
  set_option(handle, CURLOPT_CONNECTTIMEOUT_MS, long{request.timeout.count()});
  set_option(handle, CURLOPT_HEADERFUNCTION, on_header);
  set_option(handle, CURLOPT_HEADERDATA, &transfer);
  // Without it a timeout still waits for a silent name server. Versions before 7.87 refuse it.
  static_cast<void>(curl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L));
  if (!request.certificates.empty()) {
    set_option(handle, CURLOPT_CAINFO, request.certificates.c_str());
  }
  if (request.receive) {
    set_download_options(handle, transfer);
  } else {
    set_option(handle, CURLOPT_NOBODY, 1L);
    set_option(handle, CURLOPT_TIMEOUT_MS, long{request.timeout.count()});
  }

  const CURLcode code = curl.easy_perform(handle);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  Response& response = transfer.response;
  if (code != CURLE_OK) {
    response.failure = message[0] != '\0' ? message.data() : curl.easy_strerror(code);
    response.untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  } else if (char* redirect = nullptr;
             curl.easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect) == CURLE_OK &&
             redirect != nullptr) {
    response.redirect = redirect;
  }
  return response;
}

}  // namespace gpurun::hub
