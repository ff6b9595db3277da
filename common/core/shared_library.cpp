#include "common/core/shared_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <utility>

#include "common/core/error.h"

namespace gpurun {

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(::dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  throw Error({.fault = Fault::missing_resource,
               .cause = reason != nullptr ? reason : name_ + " cannot be loaded"});
}

void* SharedLibrary::address_of(const char* symbol) const { return ::dlsym(handle_, symbol); }

void SharedLibrary::report_missing(const char* symbol) const {
  throw Error({.fault = Fault::missing_resource,
               .cause = fmt::format("{} has no function {}", name_, symbol)});
}

}  // namespace gpurun
