#pragma once

#include <cstdio>
#include <fmt/core.h>
#include <optional>
#include <string>
#include <thread>

#include "plumb/core/clock.h"
#include "plumb/optim/fit.h"

namespace plumb::cli {

/// As fmt::print, but it does not throw if the stream fails: a run is worth more than its messages.
template <class... Arguments>
void try_print(std::FILE* stream, fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  std::fputs(fmt::format(text, std::forward<Arguments>(arguments)...).c_str(), stream);
}

/// Training's progress on standard error: a bar on a terminal, and otherwise a plain line now and then.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(int64_t epochs);
  /// Clears the bar, so that an error message starts on a clean line.
  ~ProgressDisplay() { clear(); }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  /// `seconds` is the time spent training so far.
  void show(const Progress& progress, double seconds);
  /// Makes way for other output.
  void clear();

 private:
  int64_t epochs_;
  bool on_terminal_;
  size_t drawn_width_ = 0;
  std::optional<double> last_shown_seconds_;
};

/// The same for a file that is downloaded or unpacked. Quick work shows nothing.
class TransferDisplay {
 public:
  TransferDisplay(std::string label, int64_t total_bytes) : label_(std::move(label)), total_(total_bytes) {}
  ~TransferDisplay();
  TransferDisplay(const TransferDisplay&) = delete;
  TransferDisplay& operator=(const TransferDisplay&) = delete;

  void show(int64_t bytes);

 private:
  std::string label_;
  int64_t total_;
  int64_t drawn_width_ = 0;
  double last_shown_ = steady_seconds();
};

/// Until the result is destroyed, shows the time taken by work whose end is unknown. Quick work shows
/// nothing.
[[nodiscard]] std::jthread show_waiting(std::string label);

/// Of Progress::loss, which has no value while every label is ignored.
std::string loss_text(double loss);

}  // namespace plumb::cli
