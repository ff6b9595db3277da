#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace gpurun::schema {

template <typename Signature>
class Function;

/// As `std::function`, for a callable that never changes; copies share it. The schema has hundreds
/// of lambdas, and `std::function` takes several times as long to compile for each.
template <typename Result, typename... Arguments>
class Function<Result(Arguments...)> {
 public:
  Function() = default;
  template <typename Callable>
  Function(Callable callable)
      : callable_(static_cast<const void*>(new Callable(std::move(callable))), &destroy<Callable>),
        call_(&call<Callable>) {}

  Result operator()(Arguments... arguments) const { return call_(callable_.get(), arguments...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  template <typename Callable>
  static void destroy(const void* callable) {
    delete static_cast<const Callable*>(callable);
  }
  template <typename Callable>
  static Result call(const void* callable, Arguments... arguments) {
    if constexpr (std::is_member_pointer_v<Callable>) {
      return std::invoke(*static_cast<const Callable*>(callable), arguments...);
    } else {
      return (*static_cast<const Callable*>(callable))(arguments...);
    }
  }

  std::shared_ptr<const void> callable_;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace gpurun::schema
