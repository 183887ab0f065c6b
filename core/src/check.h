#pragma once

#include <fmt/core.h>

#include "plumb/core/error.h"
#include "plumb/core/shape.h"

namespace plumb {

template <class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

inline void require_type(const TensorType& actual, const TensorType& wanted, std::string_view what) {
  if (actual != wanted) throw InputError(fmt::format("{} must be {}", what, wanted.text()));
}

inline void require_optional(const TensorType& actual, const TensorType& wanted, std::string_view what) {
  if (actual.present()) require_type(actual, wanted, what);
}

inline void require_floating(const TensorType& actual, std::string_view what) {
  require(is_floating(actual.dtype), "{} must be floating-point", what);
}

}  // namespace plumb
