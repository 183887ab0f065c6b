#include "cli/plot.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

namespace plumb::cli {
namespace {

// Pixels of one panel, and the edges of its plot.
constexpr int panel_height = 380, line_height = 18;
constexpr double left = 76, right_margin = 20, top = 76, bottom = 330;
constexpr size_t most_dots = 40;
constexpr size_t most_in_legend = plot_colours.size();

/// Covers one coordinate of the curves. A logarithmic one has a tick at each power of ten. Another has about
/// five, which are 1, 2 or 5 times a power of ten apart.
class Axis {
 public:
  Axis(const Panel& panel, double Point::* coordinate, double least_range, double from_pixel, double to_pixel)
      : logarithmic_(panel.logarithmic), from_pixel_(from_pixel), to_pixel_(to_pixel) {
    double low = INFINITY;
    double high = -low;
    for (const Curve& curve : panel.curves) {
      for (const Point& point : curve.points) {
        low = std::min(low, scaled(point.*coordinate));
        high = std::max(high, scaled(point.*coordinate));
      }
    }
    if (!logarithmic_) step_ = round_step(std::max({high - low, high / 100, least_range}) / 5);
    first_ = std::llround(std::floor(low / step_));
    last_ = std::max<int64_t>(first_ + 1, std::llround(std::ceil(high / step_)));
  }

  double start() const { return from_pixel_; }
  double end() const { return to_pixel_; }

  double pixel(double value) const {
    const double steps = scaled(value) / step_ - static_cast<double>(first_);
    return from_pixel_ + steps / static_cast<double>(last_ - first_) * (to_pixel_ - from_pixel_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int64_t tick = first_; tick <= last_; ++tick) {
      const double place = static_cast<double>(tick) * step_;
      values.push_back(logarithmic_ ? std::pow(10, place) : place);
    }
    return values;
  }

 private:
  static double round_step(double at_least) {
    const double power = std::pow(10, std::floor(std::log10(at_least)));
    const double multiple = at_least / power;
    return power * (multiple <= 1 ? 1 : multiple <= 2 ? 2 : multiple <= 5 ? 5 : 10);
  }

  double scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double from_pixel_, to_pixel_;
  /// Between ticks, in scaled values.
  double step_ = 1;
  /// In steps.
  int64_t first_ = 0, last_ = 0;
};

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else {
      // XML has no way to write most control characters.
      safe += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return safe;
}

std::string label(double x, double y, std::string_view attributes, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped(text));
}

std::string grid(const Axis& x, const Axis& y, std::string_view x_title) {
  std::string svg = label((x.start() + x.end()) / 2, bottom + 38, "text-anchor='middle'", x_title);
  for (const double tick : x.ticks()) {
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#e4e4e4'/>\n", x.pixel(tick), top, bottom);
    svg += label(x.pixel(tick), bottom + 18, "text-anchor='middle'", fmt::format("{:g}", tick));
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#e4e4e4'/>\n", left, y.pixel(tick), x.end());
    svg += label(left - 8, y.pixel(tick) + 4, "text-anchor='end'", fmt::format("{:g}", tick));
  }
  return svg;
}

std::string mark(const Curve& curve, double x, double y, std::string_view tip) {
  const std::string look =
      curve.style == Curve::Style::rings
          ? fmt::format("r='4.5' stroke='{}' stroke-width='1.5' fill-opacity='0'", curve.colour)
          : fmt::format("r='3' fill='{}'", curve.colour);
  return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' {}>{}</circle>\n", x, y, look,
                     tip.empty() ? "" : fmt::format("<title>{}</title>", escaped(tip)));
}

std::string draw(const Curve& curve, const Axis& x, const Axis& y) {
  using enum Curve::Style;
  const bool has_line = curve.style == dotted_line || curve.style == line;
  const bool has_marks = !has_line || (curve.style == dotted_line && curve.points.size() <= most_dots);
  std::string points, marks;
  for (const Point& point : curve.points) {
    points += fmt::format("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
    if (has_marks) marks += mark(curve, x.pixel(point.x), y.pixel(point.y), point.tip);
  }
  if (!has_line) return marks;
  return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n{}", points,
                     curve.colour, marks);
}

std::string legend_of(const Panel& panel) {
  std::string legend;
  size_t entries = 0;
  for (const Curve& curve : panel.curves) {
    if (curve.name.empty()) continue;
    if (++entries > most_in_legend) return "";
    legend += fmt::format("<tspan dx='{}' fill='{}'>\u25cf</tspan> {} ", legend.empty() ? 0 : 8, curve.colour,
                          escaped(curve.name));
  }
  return fmt::format("<text x='{}' y='{}'>{}</text>\n", left, top - 12, legend);
}

std::string draw(const Panel& panel, int width) {
  // A count spans five at least, so that no tick falls between two.
  const Axis x(panel, &Point::x, /*least_range=*/5, left, width - right_margin);
  const Axis y(panel, &Point::y, /*least_range=*/1e-12, bottom, top);
  std::string svg = grid(x, y, panel.x_title) + label(left, top - 30, "font-weight='bold'", panel.title);
  for (const Curve& curve : panel.curves) svg += draw(curve, x, y);
  return svg + legend_of(panel);
}

}  // namespace

std::string plot(const Figure& figure, std::span<const Panel> panels) {
  constexpr int title_y = 24;
  std::string body = label(left, title_y, "font-size='16' font-weight='bold'", figure.title);
  int legend_height = 0;
  for (const Curve& entry : figure.legend) {
    legend_height += line_height;
    const double y = title_y + legend_height;
    body += mark(entry, left + 5, y - 4, "") + label(left + 16, y, "", entry.name);
  }
  int drawn = 0;
  for (const Panel& panel : panels) {
    if (panel.curves.empty()) continue;
    body +=
        fmt::format("<g transform='translate({} {})'>\n{}</g>\n", drawn % figure.columns * figure.panel_width,
                    legend_height + drawn / figure.columns * panel_height, draw(panel, figure.panel_width));
    ++drawn;
  }
  if (drawn == 0) body += label(left, legend_height + top, "", figure.when_empty);
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n<rect width='{0}' height='{1}' "
      "fill='white'/>\n{2}</svg>\n",
      std::clamp(drawn, 1, figure.columns) * figure.panel_width,
      legend_height + (std::max(drawn - 1, 0) / figure.columns + 1) * panel_height, body);
}

}  // namespace plumb::cli
