#include "trainer/data/sources/for_each_file.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>

namespace gpurun {

std::vector<Diagnosis> for_each_file(std::size_t files, int threads,
                                     const std::function<void(std::size_t)>& work,
                                     const std::function<void(std::int64_t)>& progressed) {
  std::atomic<std::size_t> next = 0;
  std::atomic<std::int64_t> finished = 0;
  std::mutex mutex;
  std::map<std::size_t, Diagnosis> failures;
  const auto do_next = [&] {
    const std::size_t i = next++;
    if (i >= files) return false;
    try {
      work(i);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      failures.emplace(i, error.diagnoses().front());
    }
    ++finished;
    return true;
  };

  std::vector<std::jthread> helpers;
  for (std::size_t count = 1; count < std::min<std::size_t>(std::max(threads, 1), files); ++count) {
    try {
      helpers.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && do_next()) {
        }
      });
    } catch (const std::system_error&) {
      break;  // A limit on processes costs speed, not the result.
    }
  }
  while (do_next()) {
    if (progressed) progressed(finished);
  }
  helpers.clear();

  std::vector<Diagnosis> problems;
  problems.reserve(failures.size());
  for (auto& failure : failures) problems.push_back(std::move(failure.second));
  return problems;
}

}  // namespace gpurun
