#include <fmt/core.h>

#include "plumb/core/resize.h"
#include "verify/cases.h"

namespace plumb::verify {
namespace {

void add_resizings(Cases& cases, const Shape& x, Size2 size) {
  const auto add = [&](std::string_view name, const Cases::Function& function) {
    cases.add(fmt::format("{}_{}_to_{}", name, label(x), size.text()), {normal(x)}, function);
  };
  add("adaptive_avg_pool", [=](const Tensors& in) { return adaptive_avg_pool2d(in[0], size); });
  add("adaptive_max_pool", [=](const Tensors& in) { return adaptive_max_pool2d(in[0], size); });
  add("interpolate_nearest", [=](const Tensors& in) { return interpolate(in[0], {.size = size}); });
  for (const bool corners : {false, true}) {
    add(corners ? "interpolate_between_corners" : "interpolate_bilinear", [=](const Tensors& in) {
      return interpolate(in[0], {.size = size, .mode = Interpolation::bilinear, .align_corners = corners});
    });
  }
}

}  // namespace

void add_resample_cases(Cases& cases) {
  add_resizings(cases, {2, 3, 1, 1}, {3, 2});
  add_resizings(cases, {2, 8, 5, 7}, {3, 10});
  add_resizings(cases, {1, 261, 3, 4}, {7, 4});
  add_resizings(cases, {3, 5, 37, 20}, {2, 1});
  for (const Interpolation mode : {Interpolation::nearest, Interpolation::bilinear}) {
    cases.add(fmt::format("interpolate_a_view_by_factors_{}", static_cast<int>(mode)), {normal({2, 7, 9, 4})},
              [=](const Tensors& in) {
                return interpolate(permute(in[0], {0, 3, 1, 2}),
                                   {.scale_factor = Scale2{1.7, 0.6}, .mode = mode});
              });
  }
}

}  // namespace plumb::verify
