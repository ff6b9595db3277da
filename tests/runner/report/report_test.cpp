#include <csignal>

#include "common/text/escape.h"
#include "runner/launch/pipe.h"
#include "runner/report/console.h"
#include "runner/report/progress_view.h"
#include "runner/report/result_checks.h"
#include "runner/report/run_footer.h"
#include "runner/report/summary.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

TEST(ProgressView, GivesLossSpeedAndTimeLeft) {
  const Progress progress{.step = 25, .epoch = 2, .rows = 3200, .loss = 0.31237};
  EXPECT_EQ(progress_line(progress, 100, 2),
            "epoch 2, step 25/100, loss 0.3124, 1,600 rows/s, 6.00 s left");
  EXPECT_EQ(progress_bar(progress, 100, 2, 80),
            "[####------------] 25% step 25, loss 0.3124, 1,600 rows/s, 6.00 s left");
  for (std::size_t columns = 1; columns < 100; ++columns) {
    EXPECT_LT(progress_bar(progress, 100, 2, columns).size(), columns);
  }
}

TEST(Summary, AMetricsLineHasOnlyTheMetricsThatApply) {
  EXPECT_EQ(
      metrics_line(
          {.step = 7, .epoch = 1, .split = "test", .scores = {.rows = 3, .loss = 0.5, .rmse = 2}}),
      R"({"step":7,"epoch":1,"split":"test","rows":3,"loss":0.5,"rmse":2.0})"
      "\n");
}

TEST(RunFooter, ShowsScoresClassesAndEachDevicesRows) {
  const Scores test{
      .rows = 1200, .loss = 0.25, .accuracy = 0.9, .per_class = {{"\x1b", 1200, 1, 0.5, 0.75}}};
  const RunState state{.result = {.outcomes = {{.samples = 2000, .test = test}, {.samples = 1}}}};
  EXPECT_EQ(describe_results({.workers = {{.name = "A"}, {.name = "B"}}}, state, "runs/x/001"),
            "Test (1,200 rows): loss 0.25, accuracy 0.9000\n"
            "  class   rows  precision  recall      f1\n"
            "  \\x1b   1,200     1.0000  0.5000  0.7500\n"
            "Rank 0 trained 2,000 rows on A\n"
            "Rank 1 trained 1 row on B\n"
            "Model: runs/x/001/model.safetensors\n"
            "Summary: runs/x/001/summary.json\n"
            "Report: runs/x/001/report.html\n"
            "To predict: " +
                shell_quote(::program_invocation_name) + " predict runs/x/001 INPUT\n");
}

TEST(Console, KeepsWhatASlowReaderCannotTakeAndDropsItForADeadOne) {
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  Pipe pipe = make_pipe();
  const std::string text = std::string(500'000, 'x') + '\n';
  {
    Console console(pipe.writer.get());
    console.show_status("a bar, which a log never gets");
    console.print(text);
    std::string got;
    for (std::string piece(65'536, '\0'); got.size() < text.size(); console.flush()) {
      const ssize_t count = ::read(pipe.reader.get(), piece.data(), piece.size());
      ASSERT_GT(count, 0);
      got.append(piece, 0, static_cast<std::size_t>(count));
    }
    EXPECT_TRUE(got == text);
    pipe.reader.close();
    console.print(text);
  }
  std::signal(SIGPIPE, before);
}

}  // namespace
}  // namespace gpurun
