#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

namespace plumb {

/// What a rank tells all the others when it gives the job up.
struct Notice {
  /// The likeliest cause of the others first.
  enum Kind : uint8_t { bad_input, failure, timeout, heard_of_it };

  static Notice of(Kind kind, int rank, std::string_view message);

  Kind kind = heard_of_it;
  int rank = 0;
  std::array<char, 2000> message{};
};

struct Cause {
  std::string message;
  bool is_bad_input;
};

/// Why a job ended, from the notices of the ranks that answered. `hosts` is by rank.
Cause cause_of(const std::map<int, Notice>& heard, const std::vector<std::string>& hosts,
               double timeout_seconds);

}  // namespace plumb
