#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "trainer/pretrained/hub/http.h"
#include "trainer/pretrained/hub/names.h"
#include "trainer/pretrained/hub/progress.h"
#include "trainer/pretrained/hub/settings.h"

namespace gpurun::hub {

/// What the hub says about one file of a revision.
struct RemoteFile {
  enum class State {
    present,
    absent,     ///< The hub says that the commit has no such file.
    not_found,  ///< A bare 404, as mirrors give it for a file, a revision and a model alike.
  };

  std::string name;
  State state = State::present;
  std::string commit;
  std::string hash;
  std::optional<std::int64_t> size;
};

enum class Patience {
  quick,  ///< One short try.
  full,
};

/// The requests about one model, with their redirects and retries. A refusal is thrown.
class Client {
 public:
  /// `where` names the model in errors.
  Client(Settings settings, std::string repository, std::string where, OnProgress on_progress);

  [[nodiscard]] RemoteFile look_up(const std::string& revision, const std::string& file,
                                   Patience patience);
  /// Gives `write` the rest of a file, of which `have` bytes are there. A server that cannot resume
  /// starts at 0 again.
  void download(const RemoteFile& file, std::int64_t have,
                const std::function<void(std::int64_t offset, std::string_view bytes)>& write);

  [[nodiscard]] bool has_answered() const { return answered_; }
  void report(const Progress& progress) const;
  /// Reports as it sleeps.
  void pause(Settings::Duration duration, const Progress& progress) const;

 private:
  struct Answer : Response {
    std::string origin;  ///< Of the last request.
    bool from_hub = true;
  };

  [[nodiscard]] Request request_for(const std::string& revision, const std::string& file) const;
  [[nodiscard]] Answer follow_redirects(Request request);
  /// Repeats `attempt` while it fails in a way that may pass. It may advance `progress`.
  [[nodiscard]] Answer retry(const std::function<Answer()>& attempt,
                             const Progress& progress) const;
  [[noreturn]] void refuse(const Answer& answer, const std::string& revision,
                           const Progress& progress) const;
  [[noreturn]] void refuse_access(const Answer& answer) const;
  /// A server's words, fit to be shown.
  [[nodiscard]] std::string quote(std::string text) const;

  Settings settings_;
  std::string repository_;
  std::string where_;
  OnProgress on_progress_;
  HttpSession session_;
  bool answered_ = false;
};

}  // namespace gpurun::hub
