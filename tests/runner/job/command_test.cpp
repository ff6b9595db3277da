#include <gtest/gtest.h>

#include <csignal>
#include <random>

#include "runner/job/command_words.h"
#include "tests/runner/job/job_folder.h"

namespace gpurun {
namespace {

using Words = std::vector<std::string>;
using CommandJob = JobFolder;

Words expanded(const Words& words) {
  Words texts;
  for (const std::string& word : words) {
    texts.push_back(expand_word(word, [](const std::string& name) { return "<" + name + ">"; }));
  }
  return texts;
}

TEST(CommandWords, ALineIsSplitAsAShellWould) {
  const std::pair<std::string, Words> cases[] = {
      {" a  b\tc\n", {"a", "b", "c"}},
      {R"(a 'b c'"d e"f '' "")", {"a", "b cd ef", "", ""}},
      {R"(a\ b "c\"d\n" 'e\')", {"a b", R"(c"d\n)", R"(e\)"}},
      {"a \\\n b # a comment", {"a", "b"}},
      {"a#b '|' \\> *", {"a#b", "|", ">", "*"}},
      {R"($A "x$A-y" '$A' '${A}' ${A}b)", {"<A>", "x<A>-y", "$A", "<A>", "<A>b"}},
      {R"(\$A \${A} $$A $${A} $$${A} \$$A)", {"$A", "${A}", "$A", "${A}", "$<A>", "$<A>"}},
      {R"sh(5$ $1 $$ "$(x)" '${A:-b}')sh", {"5$", "$1", "$$", "$(x)", "${A:-b}"}},
      {"~/a a~ '~' ~", {"<HOME>/a", "a~", "~", "<HOME>"}},
  };
  for (const auto& [line, words] : cases) {
    const SplitCommand split = split_command(line);
    EXPECT_EQ(split.problem, "") << line;
    EXPECT_EQ(expanded(split.words), words) << line;
  }
}

TEST(CommandWords, AnyTextCanBeAWord) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text;
    while (random() % 12 != 0) text += "$${}A_ '"[random() % 8];
    EXPECT_EQ(expanded({literal_word(text)}), Words{text});
    EXPECT_EQ(expanded({text_and_variable(text, "B")}), Words{text + "<B>"});
  }
}

TEST_F(CommandJob, HasItsOwnDefaultsAndIsWrittenAsItRuns) {
  const Job job = load("command: python t.py --seed 010 $X '$Y' ''\nrecovery: {signal: usr2}");
  EXPECT_EQ(expanded(job.command.words),
            (Words{"python", "t.py", "--seed", "010", "<X>", "$Y", ""}));
  EXPECT_EQ(job.command.workdir, folder);
  EXPECT_EQ(job.recovery, (RecoverySpec{.stall_timeout = {}, .restarts = 0, .signal = SIGUSR2}));
  const Job again = load(write_job(job));
  EXPECT_EQ(again.command, job.command);
  EXPECT_EQ(again.recovery, job.recovery);
  EXPECT_EQ(load("command: [a, 1e-3, no, null, b c]").command.words,
            (Words{"a", "1e-3", "no", "null", "b c"}));
  EXPECT_EQ(load("command: a", {"recovery.restarts=2"}).recovery.restarts, 2);
}

TEST_F(CommandJob, WhatItCannotHonourIsRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {"command: a | b", "job.yaml:1:10: `command` has an unquoted |"},
      {"command: a && b", "unquoted &&"},
      {"command: a >b", "sh, -c"},
      {"command: a $(b)", "only a shell"},
      {"command: a 'b", "never closed"},
      {"command: A=1 b", "move it to `env`"},
      {"command: []", "names no program"},
      {"command: [a, [b]]", "must be a word"},
      {"comand: a", "did you mean `command`?"},
      {"command: a\ndata: {train: b}", "`data` is only for a job without `command`"},
      {"command: a\ntrain: {epochs: 1}", "`train` is only for"},
      {"command: a\ncheckpoint: {keep: 1}", "`checkpoint` is only for"},
      {"command: a\nresources: {device: fastest}", "cannot time your program"},
      {"command: a\nresources: {memory: 1G}", "its own memory"},
      {"command: a\nrecovery: {signal: KILL}", "`recovery.signal` must be"},
      {"data: {train: b}\nworkdir: c", "`workdir` is only for"},
      {"data: {train: b}\nrecovery: {signal: INT}", "`recovery.signal` is only for"},
  };
  for (const auto& c : cases) expect_refusal(c.second, [&] { load(c.first); });
}

}  // namespace
}  // namespace gpurun
