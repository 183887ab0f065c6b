#include "plumb/bench/runner.h"

#include <iostream>

#include "commands.h"

namespace plumb::cli {

void runner(const SharedOptions& shared) {
  serve_requests(std::cin, std::cout,
                 {.device = shared.open_device(),
                  .threads = shared.threads,
                  .version = PLUMB_VERSION,
                  .precision = shared.precision,
                  .team = Team::join()});
}

}  // namespace plumb::cli
