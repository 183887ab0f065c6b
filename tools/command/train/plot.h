#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

namespace plumb::cli {

/// Okabe and Ito's, which stay apart for colour-blind readers.
inline constexpr std::array plot_colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"};

struct Point {
  /// An epoch or a step.
  double time;
  double value;
};

struct Curve {
  std::string name;
  std::string_view colour;
  std::vector<Point> points{};
};

struct Panel {
  std::string_view title;
  std::vector<Curve> curves{};
};

struct Figure {
  std::string_view title;
  std::string_view x_title;
  /// What it says while no panel has a curve.
  std::string_view when_empty;
  int columns;
};

/// An SVG picture of those panels that have curves.
std::string plot(const Figure& figure, std::span<const Panel> panels);

}  // namespace plumb::cli
