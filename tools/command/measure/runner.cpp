#include "plumb/bench/runner.h"

#include <iostream>

#include "commands.h"

namespace plumb::cli {

/// Written by cmake/Commit.cmake.
extern const char* const build_commit;

void runner(const SharedOptions& shared) {
  serve_requests(std::cin, std::cout,
                 {.device = shared.open_device(),
                  .threads = shared.threads,
                  .version = PLUMB_VERSION,
                  .commit = build_commit,
                  .uses_blas = shared.kernels == "library",
                  .precision = shared.precision,
                  .team = Team::join()});
}

}  // namespace plumb::cli
