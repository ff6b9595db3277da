#include "runner/agent/examination.h"

#include <csignal>
#include <functional>

#include "runner/agent/surveyor.h"
#include "runner/launch/signal_queue.h"

namespace gpurun {
namespace {

template <typename Work>
void work_until(const Work& work, const std::function<bool()>& done) {
  const SignalQueue deaths({SIGCHLD});
  while (!done()) {
    std::vector<pollfd> watched;
    deaths.watch(watched);
    work.watch(watched);
    wait_for(watched, kPulse);
    static_cast<void>(deaths.take());
  }
}

}  // namespace

Examination examine(const SurveyRequest& request) {
  Surveyor surveyor(request);
  work_until(surveyor, [&] { return surveyor.advance(); });
  Examination examination{.seen = surveyor.seen(), .survey = conclude(surveyor.seen())};
  LinkTester tester(examination.survey, request.environment);
  work_until(tester, [&] { return tester.advance(); });
  examination.links = tester.tests();
  return examination;
}

}  // namespace gpurun
