#include <csignal>

#include "common/protocol/channel.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/scratch_folder.h"
#include "runner/agent/watched_child.h"
#include "runner/launch/process_tree.h"
#include "runner/launch/signal_queue.h"
#include "runner/supervise/agent_link.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

ProcessSpec shell(const std::string& script) {
  return {.words = {"/bin/sh", "-c", script}, .rank = 2};
}

struct Story {
  std::string output;
  std::optional<Exited> exited;
};

Story follow(const ProcessSpec& command) {
  const SignalQueue signals({SIGCHLD});
  WatchedChild child(command, true);
  Story story;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!story.exited && std::chrono::steady_clock::now() < deadline) {
    std::vector<pollfd> watched;
    signals.watch(watched);
    child.watch(watched);
    wait_for(watched, 1s);
    for (const Frame& frame : child.take_news()) {
      EXPECT_EQ(frame.rank, command.rank);
      if (frame.holds<Output>()) story.output += decode<Output>(frame).text;
      if (frame.holds<Exited>()) story.exited = decode<Exited>(frame);
    }
  }
  return story;
}

TEST(WatchedChild, ReportsAllOutputAndThenTheEnd) {
  const struct {
    std::string script;
    std::string output;
    ExitStatus status;
  } cases[] = {
      {"echo out; echo err >&2; exit 7", "out\nerr\n", {.code = 7}},
      {"exit 137", "", {.code = 137}},
      {"printf last; kill -KILL $$", "last", {.signal = SIGKILL}},
      {"cat", "", {}},  // Its input is empty, and not the agent's.
      {"head -c 300000 /dev/zero", std::string(300'000, '\0'), {}},
  };
  for (const auto& c : cases) {
    const Story story = follow(shell(c.script));
    EXPECT_TRUE(story.output == c.output) << c.script;
    EXPECT_EQ(story.exited.value().status, c.status) << c.script;
    EXPECT_FALSE(story.exited.value().out_of_memory) << c.script;
  }
}

TEST(Child, GetsItsVariablesOverTheInheritedOnes) {
  ::setenv("TEST_KEPT", "user", 1);
  ::setenv("TEST_REPLACED", "user", 1);
  ProcessSpec command = shell("echo $TEST_KEPT $TEST_REPLACED $TEST_NEW");
  command.environment = {
      {"TEST_KEPT", "tuned", true}, {"TEST_REPLACED", "needed"}, {"TEST_NEW", "tuned", true}};
  EXPECT_EQ(follow(command).output, "user needed tuned\n");
}

TEST(Child, DoesNotInheritIgnoredSignals) {
  const auto before = std::signal(SIGTERM, SIG_IGN);
  const Story story = follow(shell("kill -TERM $$; exit 0"));
  std::signal(SIGTERM, before);
  EXPECT_EQ(story.exited.value().status.signal, SIGTERM);
}

TEST(Child, AMissingProgramIsAMissingResource) {
  try {
    const Child child({.words = {"/nonexistent/program"}}, {});
    FAIL() << "it started";
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::missing_resource);
    EXPECT_TRUE(contains(error.what(), "/nonexistent/program: cannot start it: No such file"));
  }
}

TEST(Descendants, NoneEscapesByItsOwnSessionOrByIgnoringSignals) {
  adopt_orphans();
  Child spared({.words = {"/bin/sleep", "600"}}, {});
  const Story story = follow(shell("trap '' TERM HUP; setsid sleep 600 & echo $!"));
  const pid_t orphan = std::stoi(story.output);
  ASSERT_EQ(::kill(orphan, SIGSTOP), 0);
  kill_descendants({spared.pid()});
  EXPECT_NE(::kill(orphan, 0), 0);
  EXPECT_FALSE(spared.wait(1ms));
  EXPECT_EQ(descendants_of(::getpid()), std::vector{spared.pid()});
}

TEST(SignalQueue, KeepsTheOrderOfArrival) {
  const SignalQueue signals({SIGUSR1, SIGUSR2});
  std::raise(SIGUSR2);
  std::raise(SIGUSR1);
  EXPECT_EQ(signals.take(), (std::vector{SIGUSR2, SIGUSR1}));
  EXPECT_TRUE(signals.take().empty());
}

TEST(ScratchFolder, IsPrivateAndGoesWithItsOwnerOnly) {
  fs::path path;
  {
    const ScratchFolder scratch;
    path = scratch.path();
    write_atomically(path / "segment", "x");
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
    remove_if_abandoned(path);
    EXPECT_TRUE(fs::exists(path / "segment"));
  }
  EXPECT_FALSE(fs::exists(path));
}

TEST(ScratchFolder, OnlyADeadAgentsFolderCountsAsAbandoned) {
  const Sandbox parent;
  parent.write("gpurun-agent-dead/locked", "");
  parent.write("gpurun-agent-notes/text", "");
  parent.write("other/locked", "");
  fs::create_directory_symlink("other", parent.path() / "gpurun-agent-link");
  for (const char* name :
       {"gpurun-agent-dead", "gpurun-agent-notes", "other", "gpurun-agent-link"}) {
    remove_if_abandoned(parent.path() / name);
    EXPECT_EQ(fs::exists(parent.path() / name), name != std::string("gpurun-agent-dead")) << name;
  }
}

TEST(AgentLink, AProgramThatIsNoAgentIsAnErrorAndIsEnded) {
  for (const auto& [script, expected] : {std::pair{"exit 1", "ended before it had probed"},
                                         std::pair{"echo motd; sleep 600", "but got \"motd"}}) {
    AgentLink agent(shell(script));
    try {
      static_cast<void>(agent.hello());
      ADD_FAILURE() << script;
    } catch (const Error& error) {
      EXPECT_TRUE(contains(error.what(), expected));
    }
    agent.close(0ms);
    EXPECT_TRUE(descendants_of(::getpid()).empty());
  }
}

}  // namespace
}  // namespace gpurun
