#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "results.h"

namespace plumb::race {
namespace {

constexpr double page_width = 860;
constexpr double left = 70;
constexpr double right = page_width - 30;
constexpr double plot_height = 360;
/// With its title and the labels of its axis.
constexpr double panel_height = plot_height + 100;
constexpr double line_height = 18;

/// Okabe and Ito's, which stay apart for colour-blind readers.
constexpr std::array colours{"#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text)
    result += letter == '<' || letter == '>' || letter == '&' ? fmt::format("&#{};", int{letter})
                                                              : std::string(1, letter);
  return result;
}

std::string text_at(double x, double y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped(text));
}

/// Plumb's are filled, and the others are rings around them.
std::string mark_at(double x, double y, size_t source, std::string_view tip) {
  const char* colour = colours[source % colours.size()];
  return fmt::format(
      "<circle cx='{:.1f}' cy='{:.1f}' r='{}' stroke='{}' stroke-width='1.5' fill='{}' "
      "fill-opacity='{}'><title>{}</title></circle>\n",
      x, y, source == 0 ? 3 : 4.5, colour, colour, source == 0 ? 1 : 0, escaped(tip));
}

/// Logarithmic, over whole powers of ten.
struct Axis {
  Axis(const std::vector<double>& values, double start_at, double end_at)
      : low(static_cast<int>(std::floor(std::log10(std::ranges::min(values) / 1.2)))),
        high(static_cast<int>(std::ceil(std::log10(std::ranges::max(values) * 1.2)))),
        start(start_at),
        end(end_at) {}

  double at(double value) const { return start + (end - start) * (std::log10(value) - low) / (high - low); }

  int low, high;
  double start, end;
};

struct Point {
  double x, y;
  size_t source;
  std::string tip;
};

struct Panel {
  std::string title, x_name, y_name;
  /// The roof is the lower of `level` and, if there is one, `slope` * x.
  double level;
  std::optional<double> slope;
  std::string roof_name;
  std::vector<Point> points{};
};

std::string grid(const Axis& across, const Axis& up) {
  std::string svg;
  for (int power = across.low; power <= across.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#ddd'/>\n", across.at(value), up.start, up.end);
    svg +=
        text_at(across.at(value), up.start + line_height, fmt::format("{:g}", value), "text-anchor='middle'");
  }
  for (int power = up.low; power <= up.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", left, up.at(value), right);
    svg += text_at(left - 6, up.at(value) + 4, fmt::format("{:g}", value), "text-anchor='end'");
  }
  return svg;
}

std::string draw(const Panel& panel, double top) {
  std::vector<double> xs;
  std::vector<double> ys{panel.level};
  if (panel.slope) xs.push_back(panel.level / *panel.slope);
  for (const Point& point : panel.points) {
    xs.push_back(point.x);
    ys.push_back(point.y);
  }
  const Axis across(xs, left, right);
  const double least_x = std::pow(10, across.low);
  const double first_y = panel.slope ? *panel.slope * least_x : panel.level;
  ys.push_back(first_y);
  const Axis up(ys, top + 40 + plot_height, top + 40);

  std::string svg = text_at(left, top + 28, panel.title, "font-weight='bold'") + grid(across, up);
  svg += text_at((left + right) / 2, up.start + 2.2 * line_height, panel.x_name, "text-anchor='middle'");
  svg += text_at(-(up.start + up.end) / 2, 20, panel.y_name, "text-anchor='middle' transform='rotate(-90)'");
  svg += fmt::format("<path d='M{} {:.1f}L{:.1f} {:.1f}H{}' stroke='#333' stroke-width='2' fill='none'/>\n",
                     left, up.at(first_y), panel.slope ? across.at(panel.level / *panel.slope) : left,
                     up.at(panel.level), right);
  svg += text_at(right, top + 28, panel.roof_name, "text-anchor='end'");
  for (const Point& point : panel.points)
    svg += mark_at(across.at(point.x), up.at(point.y), point.source, point.tip);
  return svg;
}

}  // namespace

std::string roofline_svg(const Results& results) {
  const double gigaflops = results.ceilings.flops / 1e9;
  const double gigabytes = results.ceilings.bytes / 1e9;
  Panel products{
      "Products", "FLOP for each byte of the operands",
      "GFLOP/s",  gigaflops,
      gigabytes,  fmt::format("roof: memory {:.1f} GB/s, GEMM {:.1f} GFLOP/s", gigabytes, gigaflops)};
  Panel passes{"Norms, pooling, loss and optimisers",
               "MB of operands",
               "GB/s",
               gigabytes,
               {},
               fmt::format("roof: memory {:.1f} GB/s", gigabytes)};
  std::string svg =
      text_at(left, 28,
              fmt::format("Each team's fastest kernel for each shape, in {}, with {} caches",
                          name_of(results.options.precision), results.options.cold ? "cold" : "warm"),
              "font-size='16' font-weight='bold'");
  double top = 36;
  for (size_t source = 0; source < results.sources.size(); ++source) {
    const std::string& name = results.sources[source].name;
    top += line_height;
    svg += mark_at(left + 5, top - 4, source, name) +
           text_at(left + 16, top, name + ": " + results.sources[source].description);
    for (const Race& race : results.races) {
      const Entry* entry = race.fastest(name);
      if (entry == nullptr) continue;
      const Problem& problem = race.problem;
      const std::string tip = fmt::format("{}: {} {}", problem.label, name, entry->kernel);
      if (problem.node.flops() > 0) {
        products.points.push_back(
            {problem.node.flops() / problem.bytes(), race.flop_rate(*entry) / 1e9, source, tip});
      } else {
        passes.points.push_back({problem.bytes() / 1e6, race.byte_rate(*entry) / 1e9, source, tip});
      }
    }
  }
  for (const Panel* panel : {&products, &passes}) {
    if (panel->points.empty()) continue;
    svg += draw(*panel, top + 8);
    top += panel_height;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
      page_width, top + 10, svg);
}

}  // namespace plumb::race
