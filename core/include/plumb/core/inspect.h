#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "plumb/core/graph.h"

// Seeing inside a step. Step::profile() and Step::find_nan() are the other ways.

namespace plumb {

/// Returns `x`, and has `observer` called with its values: after each run of the step that is being traced,
/// or at once outside a step. They are on the step's device, and in float32 if `x` has 16 bits.
Tensor watch(const TensorArg& x, std::function<void(const Tensor&)> observer);

/// While it lives, what this thread computes is said to be in a module of this name, in plans, profiles and
/// errors. Scopes nest, and their names are joined with dots. A Module opens one when it is called.
class ModuleScope {
 public:
  /// An empty name adds nothing. A whole one takes the place of the names outside it.
  explicit ModuleScope(std::string_view name, bool is_whole = false);
  explicit ModuleScope(Origin origin);
  ~ModuleScope();
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;

  static const Origin& origin();

 private:
  Origin outer_;
};

}  // namespace plumb
