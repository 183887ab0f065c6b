#pragma once

#include <iosfwd>
#include <memory>
#include <string>

#include "plumb/core/device.h"
#include "plumb/distributed/team.h"

namespace plumb {

struct RunnerOptions {
  std::shared_ptr<Device> device;
  /// For the reply to `hello`.
  int threads = 0;
  std::string version, commit;
  bool uses_blas = false;
  Precision precision = Precision::fp32;
  /// If it was launched, every rank must be sent the same requests.
  Team team{};
};

/// Plumb's side of docs/runner-protocol.md. Answers each line of `requests`, and returns when they end.
void serve_requests(std::istream& requests, std::ostream& replies, const RunnerOptions& options);

}  // namespace plumb
