#pragma once

#include <fmt/format.h>
#include <string>
#include <string_view>

#include "plumb/core/error.h"

namespace plumb {

/// The name of a part of `scope`, which is empty at the top of the model.
template <class Part>
std::string name_within(const std::string& scope, const Part& part) {
  return scope.empty() ? fmt::format("{}", part) : fmt::format("{}.{}", scope, part);
}

/// How a message refers to a layer.
inline std::string layer_label(std::string_view name, std::string_view type) {
  return fmt::format("layer \"{}\" ({})", name, type);
}

/// Calls `action`, and starts the message of an InputError from it with `label`.
template <class Action>
auto with_label(std::string_view label, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", label, error.what()));
  }
}

}  // namespace plumb
