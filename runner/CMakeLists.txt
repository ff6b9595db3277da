gpurun_library(job job PUBLIC gpurun_layers)
gpurun_library(devices devices PUBLIC gpurun_spec PRIVATE PkgConfig::hwloc)
gpurun_library(plan plan PUBLIC gpurun_job gpurun_devices gpurun_model)
gpurun_library(launch launch PUBLIC gpurun_plan)
gpurun_library(runs runs PUBLIC gpurun_launch PRIVATE PkgConfig::xxhash)
gpurun_library(lease lease PUBLIC gpurun_launch PRIVATE PkgConfig::xxhash)
gpurun_library(agent agent PUBLIC gpurun_lease)
gpurun_library(supervise supervise PUBLIC gpurun_agent gpurun_runs PRIVATE PkgConfig::nettle)
gpurun_library(report report PUBLIC gpurun_supervise)
gpurun_library(workload workload PUBLIC gpurun_report gpurun_mirror)
gpurun_library(submit submit PUBLIC gpurun_runs)
gpurun_library(sweep sweep PUBLIC gpurun_report)
gpurun_library(mirror mirror PUBLIC gpurun_sweep PRIVATE PkgConfig::xxhash)
gpurun_library(predictor predict PUBLIC gpurun_report gpurun_predict)
gpurun_library(cli cli PUBLIC gpurun_workload gpurun_sweep gpurun_submit gpurun_predictor
  gpurun_export PRIVATE CLI11::CLI11)
# Parsing a few words needs no optimiser, and CLI11 is slow to optimise.
set_property(SOURCE cli/command_line.cpp PROPERTY COMPILE_OPTIONS -O0)

add_subdirectory(launch/snapshot/preload)
set(preload "${CMAKE_CURRENT_BINARY_DIR}/launch/snapshot/preload/libgpurun-snapshot.so")
set_source_files_properties(launch/snapshot/preloading.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPURUN_PRELOAD=\"${preload}\"" OBJECT_DEPENDS "${preload}")
add_dependencies(gpurun_launch gpurun-snapshot)

gpurun_program(gpurun cli/main.cpp gpurun_cli)
