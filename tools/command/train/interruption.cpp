#include "train/interruption.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace plumb::cli {
namespace {

/// Atomic, since any thread may take the signal.
std::atomic<int> received = 0;

}  // namespace

void defer_interruptions() {
  // The handler stays for a second signal: `timeout` and many wrappers deliver two at once.
  struct sigaction action{};
  action.sa_handler = [](int signal) { received = signal; };
  action.sa_flags = SA_RESTART;
  // mpirun passes SIGUSR1 on and waits, where after the others it soon kills its ranks.
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) sigaction(signal, &action, nullptr);
  // Under nohup it stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

bool was_interrupted() { return received != 0; }

bool spread_interruption(const Team& team) {
  const int signal = std::ranges::max(team.gather(received.load()));
  if (signal != 0) received = signal;
  return signal != 0;
}

void end_as_interrupted() {
  std::fflush(stdout);
  std::signal(received, SIG_DFL);
  std::raise(received);
  // A container's first process cannot be ended that way.
  constexpr int ended_by_signal = 128;
  std::_Exit(ended_by_signal + received);
}

}  // namespace plumb::cli
