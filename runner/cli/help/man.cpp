#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/core/version.h"
#include "runner/cli/help/usage.h"

namespace gpurun {
namespace {

constexpr std::string_view kPage = R"roff(.TH GPURUN 1 "" "gpurun {version}" "User Commands"
.nh
.ad l
.SH NAME
gpurun \- run training jobs on the GPUs or CPUs of one host or many
.SH SYNOPSIS
\fBgpurun\fR \fIJOB\fR [\fIOPTIONS\fR]
.br
\fBgpurun\fR \fICOMMAND\fR [\fIARGUMENTS\fR] [\fIOPTIONS\fR]
.SH DESCRIPTION
{help}
It says which devices it uses and why, and resumes a run that was stopped.
The shortest job file is:
.PP
.RS
.EX
data: {{train: houses.csv, target: price}}
.EE
.RE
.PP
Results go to standard output, and progress and messages to standard error.
.SH COMMANDS
\fBgpurun\fR \fIJOB\fR is short for \fBgpurun {usual}\fR \fIJOB\fR.
{commands}.SH JOB FILE
A job is YAML.
A key such as \fBtrain.epochs\fR stands under its section there, and is written whole in \fB\-\-set\fR.
{keys}.SH EXIT STATUS
.TP
.B 0
Finished.
.TP
.B 1
The run failed.
A job with \fBcommand\fR passes on the code of the worker that failed first.
.TP
.B 2
Bad usage, job or data.
.TP
.B 3
The resources asked for are not there.
.TP
.B 128+N
Stopped by signal N.
.SH ENVIRONMENT
.TP
.B CUDA_VISIBLE_DEVICES
The GPUs that gpurun may use.
.TP
.B GPURUN_RDZV_SECRET
A secret by which the nodes of \fBgpurun launch\fR know each other.
.TP
.B NO_COLOR
Turns colour off.
.TP
.B XDG_CACHE_HOME
Prepared data is kept in its folder \fIgpurun\fR, which is safe to delete.
.SH FILES
.TP
.I runs/NAME/001
A run's folder, under the current one.
It holds \fIreport.html\fR, \fIsummary.json\fR, \fImodel.safetensors\fR, and the job with every default filled in.
.SH SEE ALSO
The manual is in \fIshare/gpurun/docs\fR, under the prefix that gpurun is installed in.
Editors can check a job with the \fIjob.schema.json\fR there.
)roff";

/// What stands in backticks is bold.
std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  bool bold = false;
  for (const char c : text) {
    if (c == '`') {
      bold = !bold;
      escaped += bold ? "\\fB" : "\\fR";
    } else if (c == '\\' || c == '-' || c == '\'') {
      escaped += c == '-' ? "\\-" : c == '\'' ? "\\(aq" : "\\e";
    } else {
      escaped += c == '\n' ? ' ' : c;
    }
  }
  return escaped;
}

std::string entry_for(const OptionUsage& option) {
  std::vector<std::string> names;
  names.reserve(option.names.size());
  for (const std::string& name : option.names) {
    names.push_back(fmt::format("\\f{}{}\\fR", name.starts_with('-') ? 'B' : 'I', roff(name)));
  }
  const std::string value =
      option.choices.empty() ? option.value : fmt::to_string(fmt::join(option.choices, "|"));
  return fmt::format(".TP\n{}{}\n{}.\n", fmt::join(names, ", "),
                     value.empty() ? "" : " \\fI" + roff(value) + "\\fR", roff(option.help));
}

std::string section_for(const CommandUsage& command) {
  std::string synopsis;
  std::string entries;
  for (const OptionUsage& argument : command.arguments) {
    const std::string word = argument.names.front() + (argument.repeats ? "..." : "");
    synopsis += argument.required ? " " + word : " [" + word + "]";
    entries += entry_for(argument);
  }
  for (const OptionUsage& option : command.options) {
    if (option.names.back() != "--help") entries += entry_for(option);
  }
  return fmt::format(".SS gpurun {}{}\n{}.\n{}", command.name, synopsis, roff(command.help),
                     entries);
}

}  // namespace

std::string man_page(const Usage& usage) {
  std::string commands;
  for (const CommandUsage& command : usage.commands) commands += section_for(command);
  std::string keys;
  for (const KeyUsage& key : job_keys()) {
    keys += fmt::format(".TP\n.B {}\n{}\n", key.name, roff(key.help));
    if (key.words.size() > 1)
      keys += fmt::format("Words: \\fB{}\\fR.\n", fmt::join(key.words, "\\fR, \\fB"));
  }
  return fmt::format(kPage, fmt::arg("version", version()), fmt::arg("help", roff(usage.help)),
                     fmt::arg("usual", usage.commands.front().name), fmt::arg("commands", commands),
                     fmt::arg("keys", keys));
}

}  // namespace gpurun
