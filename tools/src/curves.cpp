#include "curves.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <functional>

namespace plumb::cli {
namespace {

// Pixels of one panel, and the edges of its plot.
constexpr int panel_width = 480;
constexpr int panel_height = 380;
constexpr double left = 76, right = 460, top = 76, bottom = 330;
constexpr size_t most_dots = 40;

// Okabe and Ito's, which stay apart for colour-blind readers.
constexpr const char* train_colour = "#0072b2";
constexpr const char* validation_colour = "#e69f00";
constexpr const char* test_colour = "#009e73";
constexpr const char* baseline_colour = "#777777";

struct Point {
  double epoch, value;
};

struct Curve {
  std::string_view name;
  std::string_view colour;
  std::vector<Point> points{};
};

struct Panel {
  std::string_view title;
  std::vector<Curve> curves{};

  /// Unless no epoch has a finite value.
  void add(Curve curve, const History& history,
           const std::function<std::optional<double>(const EpochRecord&)>& value_of, double factor = 1) {
    for (const EpochRecord& row : history.rows) {
      if (const std::optional<double> value = value_of(row); value && std::isfinite(*value))
        curve.points.push_back({static_cast<double>(row.epoch), *value * factor});
    }
    if (!curve.points.empty()) curves.push_back(std::move(curve));
  }

  void add_scores(const History& history, std::optional<double> Scores::* score, double factor = 1) {
    add(
        {"validation", validation_colour}, history,
        [=](const EpochRecord& row) { return row.validation.*score; }, factor);
    add({"test", test_colour}, history, [=](const EpochRecord& row) { return row.test.*score; }, factor);
  }
};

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

std::string grid(const Axis& x, const Axis& y) {
  std::string svg = label((left + right) / 2, bottom + 38, "text-anchor='middle'", "epoch");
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
  for (const auto& [epoch, value] : curve.points) {
    points += fmt::format("{:.1f},{:.1f} ", x.pixel(epoch), y.pixel(value));
    if (curve.points.size() > most_dots) continue;
    dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x.pixel(epoch), y.pixel(value),
                        curve.colour);
  }
  return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n{}", points,
                     curve.colour, dots);
}

std::string draw(const Panel& panel) {
  // Five epochs at least, so that no tick falls between two.
  const Axis x(panel, &Point::epoch, /*least_range=*/5, left, right);
  const Axis y(panel, &Point::value, /*least_range=*/1e-12, bottom, top);
  std::string svg = grid(x, y) + label(left, top - 30, "font-weight='bold'", panel.title);
  std::string legend;
  for (const Curve& curve : panel.curves) {
    svg += line(curve, x, y);
    legend += fmt::format("<tspan dx='{}' fill='{}'>\u25cf</tspan> {} ", legend.empty() ? 0 : 8, curve.colour,
                          curve.name);
  }
  return svg + fmt::format("<text x='{}' y='{}'>{}</text>\n", left, top - 12, legend);
}

}  // namespace

std::string learning_curves(const TrainingRecord& record) {
  const History& history = record.history;
  Panel loss{"loss"}, accuracy{"accuracy, %"}, error{"root mean square error"};
  loss.add({"train", train_colour}, history, &EpochRecord::train_loss);
  loss.add_scores(history, &Scores::loss);
  accuracy.add_scores(history, &Scores::accuracy, 100);
  error.add_scores(history, &Scores::rmse);
  error.add({"repeating the last value", baseline_colour}, history,
            [&](const EpochRecord& /*row*/) { return record.last_value_rmse; });

  std::string body = label(left, 24, "font-size='16' font-weight='bold'", record.workload);
  int width = 0;
  for (const Panel* panel : {&loss, &accuracy, &error}) {
    if (panel->curves.empty()) continue;
    body += fmt::format("<g transform='translate({})'>\n{}</g>\n", width, draw(*panel));
    width += panel_width;
  }
  if (width == 0) body += label(left, top, "", "No epoch has ended yet.");
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n<rect width='{0}' height='{1}' "
      "fill='white'/>\n{2}</svg>\n",
      std::max(width, panel_width), panel_height, body);
}

}  // namespace plumb::cli
