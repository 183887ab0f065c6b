#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace plumb::cli {

/// Okabe and Ito's, which stay apart for colour-blind readers.
inline constexpr std::array plot_colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"};

struct Point {
  double x;
  double y;
  /// What a browser shows when its mark is pointed at.
  std::string tip{};
};

struct Curve {
  enum class Style : uint8_t {
    /// With a dot at each point, if they are few.
    dotted_line,
    line,
    dots,
    /// Large enough to go around a dot.
    rings
  };

  /// In the panel's legend, unless it is empty.
  std::string name;
  std::string_view colour;
  Style style = Style::dotted_line;
  std::vector<Point> points{};
};

struct Panel {
  /// It also says what y is.
  std::string_view title;
  std::string_view x_title;
  /// For both axes. Otherwise x is a count, such as of epochs.
  bool logarithmic = false;
  std::vector<Curve> curves{};
};

struct Figure {
  std::string title;
  /// What it says while no panel has a curve.
  std::string_view when_empty;
  int columns = 1;
  /// In pixels.
  int panel_width = 480;
  /// For all panels: each gets a line under the title, with its mark and name.
  std::vector<Curve> legend{};
};

/// An SVG picture of those panels that have curves.
std::string plot(const Figure& figure, std::span<const Panel> panels);

}  // namespace plumb::cli
