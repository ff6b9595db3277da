#include "runner/report/live_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/protocol/messages.h"
#include "common/text/error_text.h"
#include "runner/job/stored_job.h"
#include "runner/runs/stop_request.h"

namespace gpurun {

LiveFolder::LiveFolder(OpenFolder folder, std::string sequel,
                       std::function<void(const Notice&)> warn)
    : folder_(std::move(folder)), sequel_(std::move(sequel)), warn_(std::move(warn)) {}

void LiveFolder::prepare(const Job& job) const {
  for (const StoredFile& file : job_to_store(job).files(path() / "job.yaml")) {
    write_atomically(file.path, file.text, file.readers);
  }
  const std::filesystem::path logs = path() / "logs";
  if (::mkdir(logs.c_str(), 0777) != 0 && errno != EEXIST) throw_errno(logs.string(), "create it");
  close_logs(job, logs);
}

void LiveFolder::try_to(const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    const Diagnosis& failure = error.diagnoses().front();
    if (const auto warn = std::exchange(warn_, nullptr)) {
      warn({.cause = "write_failed",
            .message = with_place(failure) + "; " + sequel_,
            .remedy = failure.remedy});
    }
  }
}

void LiveFolder::append(const std::string& name, std::string_view text) {
  try_to([&] {
    const std::string place = path() / name;
    Descriptor& file = growing_[name];
    if (!file)
      file = Descriptor(::open(place.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!file) throw_errno(place, "create the file");
    write_all(file.get(), text, place);
  });
}

void LiveFolder::replace(const std::string& name, std::string_view text) {
  growing_.erase(name);
  try_to([&] { write_atomically(path() / name, text); });
}

void LiveFolder::tick() {
  if (const auto now = std::chrono::steady_clock::now(); now >= stop_check_due_) {
    stop_check_due_ = now + kPulse;
    if (take_stop_request(path())) ::kill(::getpid(), SIGTERM);
  }
  try_to([&] { page_.tick(path()); });
}

}  // namespace gpurun
