#include "progress.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "text.h"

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
std::string bar_line(const std::string& epoch, double done, const std::string& figures, int64_t columns) {
  const std::string percent = fmt::format("{:3}%  ", static_cast<int>(100 * done));
  const int64_t room = columns - std::ssize(epoch + " [] " + percent + figures);
  if (room < narrowest_bar) return (percent + figures).substr(0, columns);
  const int64_t width = std::min(room, widest_bar);
  const std::string filled(static_cast<size_t>(done * static_cast<double>(width)), '#');
  return fmt::format("{} [{:-<{}}] {}{}", epoch, filled, width, percent, figures);
}

}  // namespace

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
      fmt::format("loss {:.4f}  {} samples/s  {} left", progress.loss,
                  with_commas(std::llround(static_cast<double>(progress.samples) / seconds)),
                  minutes_and_seconds(seconds * (1 - done) / done));
  if (!on_terminal_) {
    fmt::print(stderr, "{}  step {}/{}  {}\n", epoch, progress.step, progress.total_steps, figures);
    return;
  }
  const int64_t columns = usable_columns();
  drawn_width_ = columns;
  fmt::print(stderr, "\r{:<{}}", bar_line(epoch, done, figures, columns), columns);
}

void ProgressDisplay::clear() {
  // Not fmt::print, which may throw, since the destructor calls this.
  if (drawn_width_ > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(drawn_width_), "");
  drawn_width_ = 0;
}

}  // namespace plumb::cli
