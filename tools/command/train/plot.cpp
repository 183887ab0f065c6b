#include "train/plot.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

namespace plumb::cli {
namespace {

// Pixels of one panel, and the edges of its plot.
constexpr int panel_width = 480;
constexpr int panel_height = 380;
constexpr double left = 76, right = 460, top = 76, bottom = 330;
constexpr size_t most_dots = 40;
constexpr size_t most_in_legend = plot_colours.size();

/// Covers one coordinate of the curves with about five ticks, which are 1, 2 or 5 times a power of ten apart.
class Axis {
 public:
  Axis(const Panel& panel, double Point::* coordinate, double least_range, double from_pixel, double to_pixel)
      : from_pixel_(from_pixel), to_pixel_(to_pixel) {
    double low = INFINITY;
    double high = -low;
    for (const Curve& curve : panel.curves) {
      for (const Point& point : curve.points) {
        low = std::min(low, point.*coordinate);
        high = std::max(high, point.*coordinate);
      }
    }
    const double rough = std::max({high - low, high / 100, least_range}) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double multiple = rough / power;
    step_ = power * (multiple <= 1 ? 1 : multiple <= 2 ? 2 : multiple <= 5 ? 5 : 10);
    first_ = std::llround(std::floor(low / step_));
    last_ = std::max<int64_t>(first_ + 1, std::llround(std::ceil(high / step_)));
  }

  double pixel(double value) const {
    const double share = (value / step_ - static_cast<double>(first_)) / static_cast<double>(last_ - first_);
    return from_pixel_ + share * (to_pixel_ - from_pixel_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int64_t tick = first_; tick <= last_; ++tick) values.push_back(static_cast<double>(tick) * step_);
    return values;
  }

 private:
  double from_pixel_, to_pixel_;
  double step_ = 0;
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
  std::string svg = label((left + right) / 2, bottom + 38, "text-anchor='middle'", x_title);
  for (const double tick : x.ticks()) {
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#e4e4e4'/>\n", x.pixel(tick), top, bottom);
    svg += label(x.pixel(tick), bottom + 18, "text-anchor='middle'", fmt::format("{:g}", tick));
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#e4e4e4'/>\n", left, y.pixel(tick), right);
    svg += label(left - 8, y.pixel(tick) + 4, "text-anchor='end'", fmt::format("{:g}", tick));
  }
  return svg;
}

std::string line(const Curve& curve, const Axis& x, const Axis& y) {
  std::string points, dots;
  for (const auto& [time, value] : curve.points) {
    points += fmt::format("{:.1f},{:.1f} ", x.pixel(time), y.pixel(value));
    if (curve.points.size() > most_dots) continue;
    dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x.pixel(time), y.pixel(value),
                        curve.colour);
  }
  return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n{}", points,
                     curve.colour, dots);
}

std::string draw(const Panel& panel, std::string_view x_title) {
  // Five epochs or steps at least, so that no tick falls between two.
  const Axis x(panel, &Point::time, /*least_range=*/5, left, right);
  const Axis y(panel, &Point::value, /*least_range=*/1e-12, bottom, top);
  std::string svg = grid(x, y, x_title) + label(left, top - 30, "font-weight='bold'", panel.title);
  std::string legend;
  for (const Curve& curve : panel.curves) {
    svg += line(curve, x, y);
    if (panel.curves.size() > most_in_legend) continue;
    legend += fmt::format("<tspan dx='{}' fill='{}'>\u25cf</tspan> {} ", legend.empty() ? 0 : 8, curve.colour,
                          curve.name);
  }
  return svg + fmt::format("<text x='{}' y='{}'>{}</text>\n", left, top - 12, legend);
}

}  // namespace

std::string plot(const Figure& figure, std::span<const Panel> panels) {
  std::string body = label(left, 24, "font-size='16' font-weight='bold'", figure.title);
  int drawn = 0;
  for (const Panel& panel : panels) {
    if (panel.curves.empty()) continue;
    body += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", drawn % figure.columns * panel_width,
                        drawn / figure.columns * panel_height, draw(panel, figure.x_title));
    ++drawn;
  }
  if (drawn == 0) body += label(left, top, "", figure.when_empty);
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n<rect width='{0}' height='{1}' "
      "fill='white'/>\n{2}</svg>\n",
      std::clamp(drawn, 1, figure.columns) * panel_width,
      (std::max(drawn - 1, 0) / figure.columns + 1) * panel_height, body);
}

}  // namespace plumb::cli
