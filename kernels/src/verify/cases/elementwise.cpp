#include <fmt/core.h>

#include "plumb/core/autodiff.h"
#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

using ShapePairs = std::vector<std::pair<Shape, Shape>>;

/// Repeats `values` until they have fallen in every lane of a vector, and in a tail.
Input repeated(const std::vector<float>& values) {
  return given(generate({std::ssize(values) * 19},
                        [&, next = size_t{0}]() mutable { return values[next++ % values.size()]; }));
}

void add_unary(Cases& cases) {
  struct Row {
    std::string name;
    Tensor (*function)(const TensorArg&);
    double low, high;
  };
  for (const Row& row : std::vector<Row>{{"relu", relu, -3, 3},
                                         {"tanh", tanh, -5, 5},
                                         {"sigmoid", sigmoid, -9, 9},
                                         {"exp", exp, -4, 2},
                                         {"log", log, 0.1, 9},
                                         {"sqrt", sqrt, 0.1, 9},
                                         {"negate", operator-, -3, 3},
                                         {"softplus", softplus, -30, 30},
                                         {"erf", erf, -3, 3},
                                         {"sin", sin, -9, 9},
                                         {"cos", cos, -9, 9},
                                         {"abs", abs, -3, 3},
                                         {"floor", floor, -4, 4},
                                         {"square", square, -3, 3},
                                         {"log1p", log1p, -0.9, 9},
                                         {"rsqrt", rsqrt, 0.1, 9},
                                         {"reciprocal", reciprocal, 0.1, 9},
                                         {"silu", silu, -9, 9},
                                         {"gelu", gelu, -6, 6},
                                         {"gelu_tanh", gelu_tanh, -6, 6},
                                         {"hardswish", hardswish, -4, 4},
                                         {"hardsigmoid", hardsigmoid, -4, 4}}) {
    const auto apply = [function = row.function](const Tensors& in) { return function(in[0]); };
    for (const Shape& shape : std::vector<Shape>{{7}, {2, 3, 5, 4}, {20011}}) {
      cases.add(row.name + "_" + label(shape), {uniform(shape, row.low, row.high)}, apply);
    }
    cases.add(row.name + "_slope", {uniform({3, 8}, row.low, row.high)},
              [=](const Tensors& in) { return gradients(sum(apply(in) * in[0]), in)[0]; });
    cases.add(row.name + "_non_finite", {repeated({not_a_number, infinity, -infinity, 0, -1, 1, -200})},
              apply);
  }
  cases.add("saturated_activations", {repeated({-1e30F, -100, -20, -1e-20F, 20, 100, 1e30F})},
            [](const Tensors& in) { return tanh(in[0]) + sigmoid(in[0]); });
}

void add_binary(Cases& cases) {
  for (const auto& [a, b] : ShapePairs{{{}, {}},
                                       {{37}, {37}},
                                       {{3, 6007}, {3, 6007}},
                                       {{20011}, {}},
                                       {{}, {5, 7}},
                                       {{301, 67}, {67}},
                                       {{9, 1}, {9, 33}},
                                       {{6, 1}, {6, 8}},
                                       {{5, 12}, {12}},
                                       {{5, 1, 3}, {4, 1}},
                                       {{2, 5, 3, 4}, {1, 5, 1, 1}},
                                       {{2, 5, 3, 4}, {5, 3, 4}},
                                       {{3, 4}, {2, 5, 3, 4}},
                                       {{2, 1, 3, 2, 2}, {4, 3, 1, 2}}}) {
    cases.add_with_results("arithmetic_" + label(a) + "_with_" + label(b), {normal(a), uniform(b, 0.5, 2)},
                           [](const Tensors& in) {
                             return Tensors{in[0] + in[1], in[0] - in[1], in[0] * in[1], in[0] / in[1]};
                           });
  }
  cases.add("arithmetic_with_numbers", {uniform({3, 11}, 1, 2)},
            [](const Tensors& in) { return 3 / (2 * in[0] + 1) - (1 - in[0]) / 4; });
  cases.add("integer_sum", {indices({3, 5}, int64_t{1} << 40), indices({5}, 100)},
            [](const Tensors& in) { return in[0] + in[1] + 1; });
}

/// Values far enough apart that no rounding changes a comparison.
void add_choices(Cases& cases) {
  const Input a = repeated({-2, -0.5F, 0.25F, 1, 3});
  const Input b = repeated({-1, -1, 2, 0.5F, 4});
  cases.add_with_results(
      "comparisons",
      {repeated({1, 2, 2, not_a_number, infinity}).as(Input::fixed),
       repeated({2, 2, 1, 0, infinity}).as(Input::fixed)},
      [](const Tensors& in) { return Tensors{in[0] > in[1], in[0] <= in[1], in[0] >= 2, in[0] < 2}; });
  cases.add_with_results("choices", {a, b}, [](const Tensors& in) {
    return Tensors{maximum(in[0], in[1]),   minimum(in[0], in[1]), clamp(in[0], -1, 2), abs(in[0]),
                   leaky_relu(in[0], 0.25), clipped_relu(in[0], 2)};
  });
  cases.add_with_results("powers", {uniform({3, 11}, 0.5, 2), uniform({3, 11}, -2, 2)},
                         [](const Tensors& in) {
                           return Tensors{pow(in[0], -1.5), pow(in[1], 3), pow(in[0], in[1]), pow(2, in[1])};
                         });
  cases.add_with_results(
      "slopes_of_two_operands", {uniform({3, 8}, 0.5, 2), uniform({3, 8}, 0.5, 2)}, [](const Tensors& in) {
        return gradients(
            sum(pow(in[0], in[1]) * maximum(in[0], in[1]) * leaky_relu(in[0] - 1) * clamp(in[1], 1, 1.5)),
            in);
      });
  cases.add_with_results(
      "whole_division", {repeated({-7.5F, 7.25F, 1, -0.25F}), repeated({2, -2, 0.3F, -3})},
      [](const Tensors& in) { return Tensors{floor_divide(in[0], in[1]), remainder(in[0], in[1])}; });
  cases.add_with_results("softmaxes", {normal({3, 5, 7})}, [](const Tensors& in) {
    return Tensors{softmax(in[0], -1), log_softmax(in[0], 1)};
  });
  cases.add_with_results("argmax_of_a_vocabulary", {normal({2, 40'003}).as(Input::fixed)},
                         [](const Tensors& in) { return Tensors{argmax(in[0], 1)}; });
  cases.add_with_results("argmax_of_one_hot", {indices({7, 45}, 11)},
                         [](const Tensors& in) { return Tensors{argmax(one_hot(in[0], 11), -1)}; });
}

void add_masks_and_integers(Cases& cases) {
  for (const auto& [a, b] :
       ShapePairs{{{37}, {37}}, {{6, 8}, {6, 1}}, {{3, 4, 5, 8}, {8}}, {{7, 3001}, {3001}}}) {
    const std::string sizes = "_" + label(a) + "_with_" + label(b);
    cases.add_with_results("integers" + sizes, {indices(a, 200), indices(b, 9)}, [](const Tensors& in) {
      const Tensor x = in[0] - 100;
      const Tensor y = cast(in[1], DType::int32) - 4;
      return Tensors{x * y,
                     -y,
                     abs(x),
                     floor_divide(x, y),
                     remainder(x, y),
                     maximum(x, y),
                     clamp(x, -3, 50),
                     pow(y, in[1]),
                     where(x > y, x, y),
                     x / 8,
                     cast(x, DType::uint8),
                     cast(x * 0.75, DType::int32)};
    });
    cases.add_with_results("masks" + sizes, {indices(a, 3), indices(b, 3)}, [](const Tensors& in) {
      const Tensor p = eq(in[0], 1);
      const Tensor q = cast(in[1], DType::boolean);
      return Tensors{logical_and(p, q), logical_or(p, in[1]), logical_not(q), ne(p, q), p * q, 1 - p + q};
    });
    cases.add("where" + sizes, {normal(a), normal(b), indices(b, 2)}, [](const Tensors& in) {
      return where(in[2], in[0], in[1] * 2) * eq(in[2], 0) + masked_fill(in[0], in[2], 3);
    });
  }
}

void add_views_and_chains(Cases& cases) {
  for (const Shape& shape : std::vector<Shape>{{5, 7}, {2, 3, 8, 16}, {70, 264}}) {
    const int64_t columns = shape[-1];
    cases.add_with_results("elementwise_views_" + label(shape),
                           {normal(shape), normal(shape.with(-1, shape[-2]).with(-2, columns)),
                            normal(shape.with(-1, 2 * columns))},
                           [=](const Tensors& in) {
                             return Tensors{silu(transpose(in[1], -1, -2)) * in[0],
                                            slice(in[2], -1, 1, columns + 1) - in[0],
                                            gelu(slice(in[2], -1, columns, 2 * columns)),
                                            tanh(broadcast_to(select(in[0], 0, 1), shape))};
                           });
    // Longer than a node can hold.
    cases.add("elementwise_chain_" + label(shape),
              {normal(shape), normal({columns}), normal(shape.with(-1, 1))}, [](const Tensors& in) {
                Tensor y = in[0];
                for (int round = 0; round < 3; ++round) y = 0.5 - tanh(y * in[1] + in[2]) / 2;
                return y * y;
              });
  }
}

void add_sums(Cases& cases) {
  for (const auto& [from, to] : ShapePairs{{{1}, {}},
                                           {{70001}, {}},
                                           {{3001, 10}, {10}},
                                           {{67, 531}, {531}},
                                           {{1100, 36}, {36}},
                                           {{3, 2052}, {2052}},
                                           {{3, 5, 8}, {3, 1, 8}},
                                           {{531, 67}, {531, 1}},
                                           {{3, 20011}, {3, 1}},
                                           {{9, 17, 13, 11}, {1, 17, 1, 1}},
                                           {{9, 17, 5, 3}, {9, 17, 1, 1}},
                                           {{3, 4, 5, 6}, {3, 1, 5, 1}},
                                           {{3, 4, 5, 6}, {4, 5, 6}},
                                           {{2, 3, 4, 5, 2}, {3, 4, 5, 2}},
                                           {{2, 3, 2, 3, 2, 3}, {3, 1, 3, 1, 3}}}) {
    cases.add("sum_" + label(from) + "_to_" + label(to), {normal(from)},
              [shape = to](const Tensors& in) { return sum_to(in[0], shape); });
  }
  cases.add("mean_over_axes", {normal({3, 4, 5, 6})}, [](const Tensors& in) { return mean(in[0], {0, -1}); });
}

void add_losses(Cases& cases) {
  const auto classify = [](const Tensors& in) { return cross_entropy(in[0], in[1]); };
  for (const Shape& shape :
       std::vector<Shape>{{1, 1}, {1, 3}, {7, 2}, {33, 10}, {5, 16}, {3, 1001}, {601, 37}, {5, 4100}}) {
    cases.add("cross_entropy_" + label(shape),
              {normal(shape, shape[0] > 1 ? 3 : 0.5), indices({shape[0]}, shape[1])}, classify);
  }
  cases.add("cross_entropy_of_masked_classes",
            {given(floats({2, 3}, {1, -infinity, 2, -infinity, 0, -infinity})), given(integers({2}, {0, 1}))},
            classify);
  for (const Shape& shape : std::vector<Shape>{{1}, {9, 5}, {2, 3, 4, 5}, {20011}, {5, 4004}}) {
    cases.add("mse_" + label(shape), {normal(shape), normal(shape)},
              [](const Tensors& in) { return mse(in[0], in[1]); });
  }
}

void add_dropout(Cases& cases) {
  const Input generator = given(make_generator(0xfedcba9876543210)).as(Input::state);
  for (const int percent : {10, 50, 100}) {
    for (const Shape& shape : std::vector<Shape>{{5}, {3, 5, 4, 7}, {20011}}) {
      cases.add(fmt::format("dropout_{}_of_{}", percent, label(shape)), {normal(shape), generator},
                [=](const Tensors& in) { return dropout(in[0], percent / 100.0, in[1]); });
    }
  }
  for (const Shape& shape : std::vector<Shape>{{3, 5, 4, 7}, {20011}}) {
    cases.add_with_results(
        "noise_" + label(shape), {normal(shape).as(Input::fixed), generator},
        [](const Tensors& in) { return Tensors{rand_like(in[0], in[1]), randn_like(in[0], in[1])}; });
  }
  cases.add("dropout_non_finite", {repeated({not_a_number, infinity, 1}), generator},
            [](const Tensors& in) { return dropout(in[0], 0.5, in[1]); });
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  for (const auto add : {add_unary, add_binary, add_choices, add_masks_and_integers, add_views_and_chains,
                         add_sums, add_losses, add_dropout})
    add(cases);
}

}  // namespace plumb::verify
