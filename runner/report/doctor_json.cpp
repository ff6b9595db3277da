#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/version.h"
#include "runner/devices/versions.h"
#include "runner/report/doctor.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr int kFormatVersion = 1;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const Notice& notice) { return notice_json(notice); }

Json json_of(const probe::Image& image) {
  return {{"description", image.description},
          {"least_capability", format_capability(image.least_capability)},
          {"least_cuda", format_cuda(image.least_driver)}};
}

Json json_of(const GpuLibrary& library) {
  if (library.path.empty()) return {};
  return {{"path", library.path}, {"version", text_or_null(library.version)}};
}

Json json_of(const Gpu& gpu) {
  return {{"index", gpu.index},
          {"uuid", gpu.uuid},
          {"name", gpu.name},
          {"bus_id", gpu.bus_id},
          {"capability", format_capability(gpu.capability)},
          {"total_bytes", gpu.total_bytes},
          {"free_bytes", gpu.usable() ? Json(gpu.free_bytes) : Json()},
          {"holders", text_or_null(gpu.holders)},
          {"cpus", gpu.cpus},
          {"kernels", text_or_null(gpu.kernels)},
          {"cublas", json_of(gpu.cublas)},
          {"cudnn", json_of(gpu.cudnn)},
          {"usable", gpu.usable()},
          {"problem", gpu.obstacle ? json_of(*gpu.obstacle) : Json()}};
}

Json json_of(const NcclTest& link) {
  return {{"way", link.way},
          {"works", !link.failure},
          {"failure", text_or_null(link.failure.value_or(""))}};
}

template <typename T>
Json json_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(json_of(item));
  return list;
}

Json driver_json(const ProbeResults& seen) {
  if (!seen.driver || seen.driver->cuda == 0) return {};
  return {{"version", text_or_null(seen.inventory.driver)},
          {"cuda", format_cuda(seen.driver->cuda)},
          {"path", seen.driver->path}};
}

}  // namespace

std::string inspection_json(const Host& host, const GpuInspection& inspection,
                            const std::string& plan) {
  const auto& [seen, survey, links] = inspection;
  const Json json = {{"format", kFormatVersion},
                     {"gpurun", version()},
                     {"kernels", json_of(seen.built.value_or(probe::KernelImages{}).images)},
                     {"host", host.name},
                     {"cpu",
                      {{"name", host.cpu_name},
                       {"cores", host.cores()},
                       {"threads", host.cpus()},
                       {"available_bytes", host.available_bytes}}},
                     {"mpirun", host.mpirun ? Json(host.mpirun->string()) : Json()},
                     {"driver", driver_json(seen)},
                     {"gpus", json_of(survey.gpus)},
                     {"usable_gpus", std::ranges::count_if(survey.gpus, &Gpu::usable)},
                     {"nccl", json_of(survey.nccl)},
                     {"links", json_of(links)},
                     {"notices", json_of(survey.notices)},
                     {"problems", json_of(problems_of(inspection))},
                     {"plan", plan.empty() ? Json() : Json::parse(plan)}};
  return json_text(json);
}

}  // namespace gpurun
