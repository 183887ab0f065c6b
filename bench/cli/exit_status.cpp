#include "cli/exit_status.h"

#include <csignal>
#include <cstdio>
#include <exception>
#include <fcntl.h>
#include <new>
#include <unistd.h>

#include "plumb/core/error.h"

namespace plumb::cli {
namespace {

/// Otherwise the next file to be opened would take such a stream's place, and get what is printed. Writing
/// results to a closed standard output still fails.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace

int exit_status_of(const char* program, const std::function<void()>& run) {
  constexpr int failed_run = 1;
  constexpr int bad_input = 2;
  const auto report = [&](int status, const char* message) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s: %s\n", program, message);
    return status;
  };
  fill_closed_streams();
  // Past a limit on file size, let the write fail and be reported, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    run();
  } catch (const InputError& error) {
    return report(bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return report(failed_run, "out of memory; try a smaller --batch-size or model");
  } catch (const std::exception& error) {
    return report(failed_run, error.what());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return report(failed_run, "cannot write the results to standard output");
  }
  return 0;
}

}  // namespace plumb::cli
