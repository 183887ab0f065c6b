#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "cli/plot.h"
#include "results.h"

namespace plumb::race {
namespace {

using cli::Curve;
using cli::Panel;

/// With no name or points. Plumb's are dots, and the others are rings around them.
Curve marks_of(size_t source) {
  return {.name = "",
          .colour = cli::plot_colours[source % cli::plot_colours.size()],
          .style = source == 0 ? Curve::Style::dots : Curve::Style::rings};
}

void add_marks(const Results& results, size_t source, Panel& products, Panel& passes) {
  const std::string& name = results.sources[source].name;
  Curve of_products = marks_of(source), of_passes = of_products;
  for (const Race& race : results.races) {
    const Entry* entry = race.fastest(name);
    if (entry == nullptr) continue;
    const Problem& problem = race.problem;
    const std::string tip = fmt::format("{}: {} {}", problem.label, name, entry->kernel);
    if (problem.node.flops() > 0) {
      of_products.points.push_back(
          {problem.node.flops() / problem.bytes(), race.flop_rate(*entry) / 1e9, tip});
    } else {
      of_passes.points.push_back({problem.bytes() / 1e6, race.byte_rate(*entry) / 1e9, tip});
    }
  }
  if (!of_products.points.empty()) products.curves.push_back(std::move(of_products));
  if (!of_passes.points.empty()) passes.curves.push_back(std::move(of_passes));
}

/// The roof rises in proportion to x as far as the ridge, if there is one, and then stays at `level`. It
/// spans the panel's whole powers of ten.
void add_roof(Panel& panel, std::string name, double level, std::optional<double> ridge) {
  if (panel.curves.empty()) return;
  double least = ridge.value_or(panel.curves[0].points[0].x), most = least;
  for (const Curve& curve : panel.curves) {
    for (const cli::Point& point : curve.points) {
      least = std::min(least, point.x);
      most = std::max(most, point.x);
    }
  }
  // With a margin, so that no mark lies on the edge.
  least = std::pow(10, std::floor(std::log10(least / 1.2)));
  most = std::pow(10, std::ceil(std::log10(most * 1.2)));
  const double bend = ridge.value_or(least);
  panel.curves.insert(panel.curves.begin(),
                      {.name = std::move(name),
                       .colour = "#333333",
                       .style = Curve::Style::line,
                       .points = {{least, level * least / bend}, {bend, level}, {most, level}}});
}

}  // namespace

std::string roofline_svg(const Results& results) {
  cli::Figure figure{
      .title = fmt::format("Each team's fastest kernel for each shape, in {}, with {} caches",
                           name_of(results.options.precision), results.options.cold ? "cold" : "warm"),
      .when_empty = "No kernel was timed.",
      .panel_width = 860};
  std::array panels{
      Panel{
          .title = "Products, GFLOP/s", .x_title = "FLOP for each byte of the operands", .logarithmic = true},
      Panel{.title = "Norms, pooling, loss and optimisers, GB/s",
            .x_title = "MB of operands",
            .logarithmic = true}};
  auto& [products, passes] = panels;
  for (size_t source = 0; source < results.sources.size(); ++source) {
    figure.legend.push_back(marks_of(source));
    figure.legend.back().name = results.sources[source].name + ": " + results.sources[source].description;
    add_marks(results, source, products, passes);
  }
  const double gigaflops = results.ceilings.flops / 1e9;
  const double gigabytes = results.ceilings.bytes / 1e9;
  add_roof(products, fmt::format("roof: memory {:.1f} GB/s, GEMM {:.1f} GFLOP/s", gigabytes, gigaflops),
           gigaflops, gigaflops / gigabytes);
  add_roof(passes, fmt::format("roof: memory {:.1f} GB/s", gigabytes), gigabytes, std::nullopt);
  return cli::plot(figure, panels);
}

}  // namespace plumb::race
