#include "plumb/core/reductions.h"

#include <fmt/format.h>

#include "plumb/core/autodiff.h"
#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

void add_lines(Cases& cases) {
  for (const auto& [shape, along] : std::vector<std::pair<Shape, int>>{{{1}, 0},
                                                                       {{7, 16}, 1},
                                                                       {{3, 1, 5}, 1},
                                                                       {{301, 3}, 1},
                                                                       {{2, 1028}, 1},
                                                                       {{1, 2311}, 1},
                                                                       {{5, 263}, 0},
                                                                       {{2, 601, 3}, 1},
                                                                       {{2, 5, 3, 4}, 0},
                                                                       {{2, 5, 3, 4}, 1},
                                                                       {{2, 5, 3, 4}, 2},
                                                                       {{2, 5, 3, 4}, 3}}) {
    const int axis = along;
    const std::string suffix = fmt::format("{}_along_{}", label(shape), axis);
    cases.add_with_results("softmax_" + suffix, {normal(shape, 2)}, [=](const Tensors& in) {
      return Tensors{softmax(in[0], axis), log_softmax(in[0], axis), logsumexp(in[0], {axis})};
    });
    cases.add("cumsum_" + suffix, {normal(shape)}, [=](const Tensors& in) { return cumsum(in[0], axis); });
    const int64_t k = std::min<int64_t>(shape[axis], 3);
    cases.add_with_results("ranking_" + suffix, {normal(shape)}, [=](const Tensors& in) {
      return Tensors{min(in[0], axis), amax(in[0], {axis}), topk(in[0], k, axis).values};
    });
  }
}

void add_several_axes(Cases& cases) {
  for (const auto& [shape, listed] : std::vector<std::pair<Shape, std::vector<int>>>{
           {{9, 7}, {}}, {{3, 4, 5}, {0, 2}}, {{2, 5, 3, 4}, {2, 3}}, {{2, 5, 3, 4}, {3, 0, 1}}}) {
    cases.add_with_results(fmt::format("reductions_{}_over_{}", label(shape), fmt::join(listed, "")),
                           {normal(shape)}, [axes = listed](const Tensors& in) {
                             return Tensors{amin(in[0], axes, true), logsumexp(in[0], axes), var(in[0], axes),
                                            stddev(in[0], axes, {.correction = 0, .keep_axes = true})};
                           });
  }
}

void add_lines_of_views(Cases& cases) {
  cases.add_with_results("reductions_of_views", {normal({3, 4, 8})}, [](const Tensors& in) {
    Tensors results;
    for (const Tensor& view :
         {permute(in[0], {2, 0, 1}), slice(in[0], 2, 1, 5), slice(reshape(in[0], {96}), 0, 1, 9),
          broadcast_to(slice(in[0], 1, 2, 3), {2, 3, 5, 8})})
      results.insert(results.end(), {softmax(view, -1), cumsum(view, 0), max(view, -1)});
    return results;
  });
  cases.add("softmax_differentiated_twice", {normal({3, 5}), normal({3, 5})}, [](const Tensors& in) {
    return gradients(sum((softmax(in[0], 1) + log_softmax(in[0], 0)) * in[1]), {in[0]})[0];
  });
}

void add_ties(Cases& cases) {
  const Shape shape{3, 37, 2};
  const auto ranked = [](const Tensor& x) {
    return Tensors{max(x, 1), argmax(x, 1), argmin(x, 1), topk(x, 9, 1).indices,
                   topk(x, 37, 1, {.largest = false}).indices};
  };
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64}) {
    const auto draw = [=](Random& random) {
      const int64_t low = size_of(dtype) > 1 ? -5 : 0;
      const int64_t high = dtype == DType::boolean ? 1 : 200;
      return generate<int64_t>(shape, [&] { return between(random, low, high); }).to(dtype);
    };
    cases.add_with_results(
        fmt::format("reductions_of_{}", name_of(dtype)), {{draw, Input::fixed}}, [=](const Tensors& in) {
          Tensors results = ranked(in[0]);
          results.insert(results.end(), {cumsum(in[0], 1), sum(in[0], {1}), sum(in[0]), all(in[0], {2})});
          return results;
        });
  }
  const auto extremes = [=](Random& random) {
    const std::array values{-infinity, -1.0F, -0.0F, 0.0F, 2.0F, infinity};
    return generate(shape, [&] { return random.below(40) == 0 ? not_a_number : values[random.below(6)]; });
  };
  cases.add_with_results("ranking_of_extremes", {{extremes, Input::fixed}},
                         [=](const Tensors& in) { return ranked(in[0]); });
}

}  // namespace

void add_reduction_cases(Cases& cases) {
  for (const auto add : {add_lines, add_several_axes, add_lines_of_views, add_ties}) add(cases);
}

}  // namespace plumb::verify
