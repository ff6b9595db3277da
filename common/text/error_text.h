#pragma once

#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/core/notice.h"

// Between errors and notices.
namespace gpurun {

/// The cause, after its place if it has one.
[[nodiscard]] std::string with_place(const Diagnosis& diagnosis);

/// As a summary holds an error.
[[nodiscard]] Notice notice_of(const Diagnosis& diagnosis);

/// Throws an Error of `Fault::missing_resource`, which lists the steps down and then why they
/// cannot be taken.
[[noreturn]] void refuse_fallbacks(const std::vector<Notice>& steps, std::string where,
                                   std::string cause, std::string remedy);

}  // namespace gpurun
