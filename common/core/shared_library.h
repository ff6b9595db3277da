#pragma once

#include <string>

namespace gpurun {

/// A library opened at run time. It is never closed: NVIDIA's libraries and libcurl start threads
/// and register exit handlers that outlive any handle.
class SharedLibrary {
 public:
  /// `name` is a path, or a file name for the loader to find. Throws an Error of
  /// `Fault::missing_resource` with the loader's reason.
  explicit SharedLibrary(std::string name);

  /// Null if the library has no such function.
  template <typename Function>
  void find(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }
  /// Throws if the library has no such function.
  template <typename Function>
  void require(Function*& function, const char* symbol) const {
    find(function, symbol);
    if (function == nullptr) report_missing(symbol);
  }
  /// The same, as a result.
  template <typename Pointer>
  [[nodiscard]] Pointer get(const char* symbol) const {
    Pointer function = nullptr;
    require(function, symbol);
    return function;
  }

 private:
  [[nodiscard]] void* address_of(const char* symbol) const;
  [[noreturn]] void report_missing(const char* symbol) const;

  std::string name_;
  void* handle_;
};

}  // namespace gpurun

// Each library's functions are listed once, as X(symbol, result, (parameters)). These turn the list
// into the members of a table, and into the statements that fill `table` from `library`.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a declaration.
#define GPURUN_DECLARE_FUNCTION(symbol, Result, parameters) Result(*symbol) parameters = nullptr;
#define GPURUN_REQUIRE_FUNCTION(symbol, Result, parameters) library.require(table.symbol, #symbol);
#define GPURUN_FIND_FUNCTION(symbol, Result, parameters) library.find(table.symbol, #symbol);
/// A member named as a function of the library's own header, and taken from the member `library`.
#define GPURUN_LIBRARY_FUNCTION(name) decltype(&::name) name = library.get<decltype(&::name)>(#name)
// NOLINTEND(bugprone-macro-parentheses)
