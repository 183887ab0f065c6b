#include "progress.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/text.h"

namespace plumb::cli {
namespace {

constexpr double seconds_between_bars = 0.05;
constexpr double seconds_between_lines = 10;
constexpr int64_t narrowest_bar = 5;
constexpr int64_t widest_bar = 40;

/// One less than the terminal has, since some wrap as soon as the last column is written.
int64_t usable_columns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

/// On a narrow terminal the bar gives way first, then the end of the figures.
std::string bar_line(const std::string& label, double done, const std::string& figures, int64_t columns) {
  const std::string percent = fmt::format("{:3}%  ", static_cast<int>(100 * done));
  const int64_t room = columns - std::ssize(label + " [] " + percent + figures);
  if (room < narrowest_bar) return (percent + figures).substr(0, columns);
  const int64_t width = std::min(room, widest_bar);
  const std::string filled(static_cast<size_t>(done * static_cast<double>(width)), '#');
  return fmt::format("{} [{:-<{}}] {}{}", label, filled, width, percent, figures);
}

/// Not fmt::print, which may throw, since destructors call this.
void erase_bar(size_t width) {
  if (width > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(width), "");
}

}  // namespace

void TransferDisplay::show(int64_t bytes) {
  const double now = steady_seconds();
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const double interval = on_terminal ? seconds_between_bars : seconds_between_lines;
  if (now - last_shown_ < interval) return;
  last_shown_ = now;

  const auto done = static_cast<double>(std::min(bytes, total_)), total = static_cast<double>(total_);
  const std::string figures = fmt::format("{} of {}", byte_size(done), byte_size(total));
  if (!on_terminal) {
    try_print(stderr, "{}  {}\n", label_, figures);
    return;
  }
  drawn_width_ = usable_columns();
  try_print(stderr, "\r{:<{}}", bar_line(label_, done / std::max(total, 1.0), figures, drawn_width_),
            drawn_width_);
}

TransferDisplay::~TransferDisplay() { erase_bar(drawn_width_); }

std::jthread show_waiting(std::string label) {
  return std::jthread([label = std::move(label)](const std::stop_token& done) {
    const bool on_terminal = isatty(STDERR_FILENO) != 0;
    const std::chrono::duration<double> interval(on_terminal ? 1 : seconds_between_lines);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    int64_t drawn_width = 0;
    for (auto waited = interval; !timer.wait_for(lock, done, interval, [&] { return done.stop_requested(); });
         waited += interval) {
      const std::string line = fmt::format("{}  {}", label, minutes_and_seconds(waited.count()));
      if (on_terminal) drawn_width = usable_columns();
      try_print(stderr, "{}", on_terminal ? '\r' + line.substr(0, drawn_width) : line + '\n');
    }
    erase_bar(drawn_width);
  });
}

std::string loss_text(double loss) { return std::isnan(loss) ? "none" : fmt::format("{:.4f}", loss); }

ProgressDisplay::ProgressDisplay(int64_t epochs)
    : epochs_(epochs), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressDisplay::show(const Progress& progress, double seconds) {
  const double interval = on_terminal_ ? seconds_between_bars : seconds_between_lines;
  if (last_shown_seconds_ && seconds - *last_shown_seconds_ < interval &&
      progress.step < progress.total_steps)
    return;
  last_shown_seconds_ = seconds;

  const double done = static_cast<double>(progress.step) / static_cast<double>(progress.total_steps);
  const std::string epoch = fmt::format("epoch {}/{}", progress.epoch, epochs_);
  const std::string figures =
      fmt::format("loss {}  {} samples/s  {} left", loss_text(progress.loss),
                  with_commas(std::llround(static_cast<double>(progress.samples) / seconds)),
                  minutes_and_seconds(seconds * (1 - done) / done));
  if (!on_terminal_) {
    try_print(stderr, "{}  step {}/{}  {}\n", epoch, progress.step, progress.total_steps, figures);
    return;
  }
  const int64_t columns = usable_columns();
  drawn_width_ = columns;
  try_print(stderr, "\r{:<{}}", bar_line(epoch, done, figures, columns), columns);
}

void ProgressDisplay::clear() {
  erase_bar(drawn_width_);
  drawn_width_ = 0;
}

}  // namespace plumb::cli
