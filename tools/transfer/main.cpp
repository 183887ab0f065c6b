// The part of `plumb` that needs libcurl and libarchive. It is a program of its own, since loading those and
// all that they need would slow every start of `plumb`. Standard output gets a line for each step of
// progress.

#include <cstdio>
#include <fmt/core.h>
#include <utility>
#include <vector>

#include "cli/exit_status.h"
#include "plumb/core/error.h"
#include "transfer.h"

namespace plumb::transfer {
namespace {

void run(const std::vector<std::string>& words) {
  const auto report = [last = int64_t{-1}](int64_t bytes) mutable {
    constexpr int step_bits = 16;
    if (std::exchange(last, bytes >> step_bits) == bytes >> step_bits) return;
    fmt::print("{}\n", bytes);
    std::fflush(stdout);
  };
  if (words.size() == 5 && words[0] == "download") {
    download({.url = words[1], .file = words[2], .bytes = std::stoll(words[3]), .sha256 = words[4]}, report);
  } else if (words.size() == 3 && words[0] == "unpack") {
    unpack(words[1], words[2], report);
  } else {
    throw InputError("this program is for `plumb` to run; see `plumb data --help`");
  }
}

}  // namespace
}  // namespace plumb::transfer

int main(int argc, char** argv) {
  return plumb::cli::exit_status_of("plumb", [&] { plumb::transfer::run({argv + 1, argv + argc}); });
}
