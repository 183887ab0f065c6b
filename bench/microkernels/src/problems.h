#pragma once

#include <string>
#include <vector>

#include "options.h"

namespace plumb::race {

/// One distinct node to race kernels on.
struct Problem {
  Node node;
  std::string family;
  /// The op, its attributes and its operands' shapes.
  std::string label;
  /// The first workload, line or option that has it.
  std::string source;
  /// How often it occurs in all of them.
  int64_t count = 1;

  /// What any kernel must read and write: each operand once, and twice one that is updated.
  double bytes() const;
};

/// With commas between them.
std::string family_names();

/// Nothing for a node that is in no family, such as a copy.
std::optional<Problem> problem_of(const Node& node, const std::string& source);

/// Reads every source, for `device` if the nodes are to be fused. Throws InputError if there is no problem.
std::vector<Problem> gather_problems(const Options& options, const std::shared_ptr<Device>& device);

}  // namespace plumb::race
