#pragma once

#include <string>

namespace plumb {

/// How to read a CSV file.
struct TableOptions {
  /// Names of columns.
  std::string target{}, text{}, time{};
};

}  // namespace plumb
