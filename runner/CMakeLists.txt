gpurun_library(job job PUBLIC gpurun_spec PRIVATE PkgConfig::yaml)
gpurun_library(devices devices PUBLIC gpurun_core PRIVATE PkgConfig::hwloc)
gpurun_library(plan plan PUBLIC gpurun_job gpurun_devices gpurun_checkpoint)
gpurun_library(runs runs PUBLIC gpurun_launch PRIVATE PkgConfig::xxhash)
gpurun_library(launch launch PUBLIC gpurun_plan gpurun_protocol)
gpurun_library(agent agent PUBLIC gpurun_launch)
gpurun_library(supervise supervise PUBLIC gpurun_agent)
gpurun_library(report report PUBLIC gpurun_supervise gpurun_runs)
gpurun_library(submit submit PUBLIC gpurun_report)
gpurun_library(cli cli PUBLIC gpurun_submit PRIVATE CLI11::CLI11)
# Parsing a few words needs no optimiser, and CLI11 is slow to optimise.
set_property(SOURCE cli/command_line.cpp PROPERTY COMPILE_OPTIONS -O0)

gpurun_program(gpurun cli/main.cpp gpurun_cli)
