#pragma once

// The files of a run's folder that later commands read, and the header for each.
namespace gpurun::run_files {

inline constexpr const char* kExperiment = "experiment.json";  ///< run_record.h
inline constexpr const char* kSummary = "summary.json";        ///< stored_summary.h
inline constexpr const char* kMetrics = "metrics.jsonl";       ///< metric_lines.h
inline constexpr const char* kModel = "model.safetensors";     ///< checkpoint_writer.h
inline constexpr const char* kCheckpoints = "checkpoints";     ///< checkpoint_folder.h
inline constexpr const char* kOutOfFold = "out_of_fold.csv";
inline constexpr const char* kSweep = "sweep.json";     ///< sweep_record.h
inline constexpr const char* kLog = "logs/gpurun.log";  ///< All that the run has shown.
inline constexpr const char* kStop = ".stop";           ///< stop_request.h

}  // namespace gpurun::run_files
