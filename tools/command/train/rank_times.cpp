#include "train/rank_times.h"

#include <fmt/core.h>

#include "cli/plot.h"

namespace plumb::cli {
namespace {

constexpr double to_milliseconds = 1000;

Panel panel_of(const Timeline& timeline, std::string_view title, double RankStep::* part, double factor) {
  Panel panel{title, "step"};
  for (const Timeline::Window& window : timeline.windows()) {
    for (size_t rank = 0; rank < window.ranks.size(); ++rank) {
      if (rank == panel.curves.size())
        panel.curves.push_back({fmt::format("rank {}", rank), plot_colours[rank % plot_colours.size()]});
      panel.curves[rank].points.push_back(
          {static_cast<double>(window.last_step), window.ranks[rank].*part * factor});
    }
  }
  return panel;
}

}  // namespace

std::string to_csv(const Timeline& timeline) {
  std::string table = "last_step,steps,rank,rows,compute_ms,wait_ms,communication_ms\n";
  for (const Timeline::Window& window : timeline.windows()) {
    for (size_t rank = 0; rank < window.ranks.size(); ++rank) {
      const auto& [rows, compute, wait, communication] = window.ranks[rank];
      table +=
          fmt::format("{},{},{},{:g},{:.4f},{:.4f},{:.4f}\n", window.last_step, window.steps, rank, rows,
                      compute * to_milliseconds, wait * to_milliseconds, communication * to_milliseconds);
    }
  }
  return table;
}

std::string rank_curves(const Timeline& timeline, std::string_view title) {
  const std::array panels{
      panel_of(timeline, "share, rows", &RankStep::rows, 1),
      panel_of(timeline, "computing, ms a step", &RankStep::compute, to_milliseconds),
      panel_of(timeline, "waiting, ms a step", &RankStep::wait, to_milliseconds),
      panel_of(timeline, "communicating, ms a step", &RankStep::communication, to_milliseconds)};
  return plot({.title = std::string(title), .when_empty = "No step has ended yet.", .columns = 2}, panels);
}

}  // namespace plumb::cli
