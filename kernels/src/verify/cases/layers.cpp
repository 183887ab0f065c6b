#include <fmt/core.h>

#include "plumb/core/local_response_norm.h"
#include "plumb/core/ops/normalization.h"
#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

void add_pool(Cases& cases, std::string_view family, const Shape& x, const PoolOptions& options) {
  const std::string suffix =
      fmt::format("{}_{}_k{}_s{}_p{}", family, label(x), options.kernel.text(),
                  options.stride.value_or(options.kernel).text(), options.padding.text());
  // Below zero, where padding would win if it were counted.
  cases.add("max_" + suffix, {uniform(x, -9, 1)},
            [=](const Tensors& in) { return max_pool2d(in[0], options); });
  cases.add("avg_" + suffix, {normal(x)}, [=](const Tensors& in) { return avg_pool2d(in[0], options); });
}

void add_pools(Cases& cases) {
  add_pool(cases, "pool", {1, 1, 1, 1}, {.kernel = 1});
  add_pool(cases, "pool", {3, 16, 8, 8}, {.kernel = 2});
  add_pool(cases, "pool", {7, 33, 11, 9}, {.kernel = 2});
  add_pool(cases, "pool", {2, 19, 9, 10}, {.kernel = 3, .stride = 2, .padding = 1});
  add_pool(cases, "pool", {2, 12, 7, 6}, {.kernel = 3, .stride = 2, .padding = 1});
  add_pool(cases, "pool", {3, 12, 5, 4}, {.kernel = {5, 4}});
  add_pool(cases, "pool", {2, 5, 6, 7}, {.kernel = 3, .stride = 1, .padding = 1});
  add_pool(cases, "pool", {2, 3, 11, 11}, {.kernel = 2, .stride = 3});
  add_pool(cases, "pool", {1, 9, 19, 18}, {.kernel = {19, 18}});
  add_pool(cases, "ceil_pool", {2, 12, 7, 8}, {.kernel = 2, .ceil_mode = true});
  add_pool(cases, "ceil_pool", {2, 5, 8, 5},
           {.kernel = {3, 2}, .stride = 2, .padding = 1, .ceil_mode = true});
  add_pool(cases, "ceil_pool", {3, 19, 2, 9}, {.kernel = 3, .stride = 2, .ceil_mode = true});
  add_pool(cases, "inner_pool", {2, 8, 6, 7},
           {.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false});

  Random random(3);
  for (int index = 0; index < 12; ++index) {
    const Size2 kernel{between(random, 1, 4), between(random, 1, 4)};
    const Shape x{between(random, 1, 4), between(random, 1, 40), between(random, kernel.h, 10),
                  between(random, kernel.w, 10)};
    add_pool(cases, fmt::format("random_pool_{}", index), x,
             {.kernel = kernel,
              .stride = Size2{between(random, 1, 3), between(random, 1, 3)},
              .padding = {between(random, 0, kernel.h / 2), between(random, 0, kernel.w / 2)}});
  }
  cases.add("global_avg_pool", {normal({5, 37, 7, 7})},
            [](const Tensors& in) { return global_avg_pool(in[0]); });
}

void add_batch_norms(Cases& cases) {
  for (const Shape& x : std::vector<Shape>{{4, 1},
                                           {5, 3},
                                           {33, 37},
                                           {9, 1030},
                                           {1, 16, 3, 2},
                                           {3, 5, 4, 7},
                                           {11, 19, 13, 13},
                                           {5, 36, 15, 15}}) {
    const Shape channels{x[1]};
    for (const bool training : {true, false}) {
      cases.add(fmt::format("batch_norm_{}_{}", label(x), training ? "training" : "evaluation"),
                {uniform(x, 0, 4), normal(channels), normal(channels), normal(channels).as(Input::state),
                 uniform(channels, 0.5, 2).as(Input::state)},
                [=](const Tensors& in) {
                  return batch_norm(in[0], in[1], in[2], in[3], in[4],
                                    {.training = training, .momentum = 0.3, .eps = 1e-3});
                });
    }
    const auto fixed = [](const Shape& shape) { return normal(shape).as(Input::fixed); };
    cases.add(fmt::format("batch_norm_grad_{}_of_a_share", label(x)),
              {fixed(x), fixed(x), fixed(channels), fixed(channels),
               uniform(channels, 0.5, 2).as(Input::fixed), fixed(channels), fixed(channels)},
              [](const Tensors& in) { return apply_op(ops::BatchNormGrad{true}, in)[0]; });
  }
}

void add_layer_norms(Cases& cases) {
  for (const Shape& x : std::vector<Shape>{
           {5}, {3, 1}, {7, 16}, {3, 1030}, {5, 1028}, {601, 37}, {1100, 36}, {3, 4, 19}, {2, 3, 4, 9}}) {
    cases.add("layer_norm_" + label(x), {uniform(x, 0, 4), normal({x[-1]}), normal({x[-1]})},
              [](const Tensors& in) { return layer_norm(in[0], in[1], in[2], 1e-2); });
    cases.add("rms_norm_" + label(x), {uniform(x, -1, 4), normal({x[-1]})},
              [](const Tensors& in) { return rms_norm(in[0], in[1], 1e-2); });
  }
  const auto layer_normed = [](const Tensors& in) { return layer_norm(in[0], in[1], in[2]); };
  cases.add("layer_norm_without_weights", {normal({5, 20}), absent(), absent()}, layer_normed);
  for (const Shape& x : {Shape{3, 2100}, Shape{3, 8200}})
    cases.add("layer_norm_about_zero_" + label(x), {normal(x), absent(), absent()}, layer_normed);
  cases.add("layer_norm_without_bias", {normal({2, 3, 7}), normal({7}), absent()}, layer_normed);
  cases.add("layer_norm_over_two_axes", {normal({2, 3, 4, 5}), absent(), normal({4, 5})}, layer_normed);
  cases.add("rms_norm_of_a_view", {normal({2, 12, 3, 5})},
            [](const Tensors& in) { return rms_norm(permute(in[0], {0, 2, 3, 1})); });
}

void add_group_norms(Cases& cases) {
  const std::vector<std::pair<Shape, int64_t>> shapes{
      {{3, 6}, 2},         {{2, 5, 7}, 5},       {{1, 4, 1, 1}, 1},   {{3, 12, 5, 7}, 4},
      {{2, 9, 41, 43}, 3}, {{2, 264, 9, 8}, 33}, {{2, 4, 2, 3, 2}, 2}};
  for (const auto& [x, groups] : shapes) {
    cases.add(fmt::format("group_norm_{}_in_{}", label(x), groups),
              {uniform(x, 0, 4), normal({x[1]}), normal({x[1]})},
              [count = groups](const Tensors& in) { return group_norm(in[0], count, in[1], in[2], 1e-2); });
  }
  cases.add("group_norm_of_a_view_without_weights", {normal({2, 19, 8})},
            [](const Tensors& in) { return group_norm(transpose(in[0], 1, 2), 2); });
}

void add_local_response_norms(Cases& cases) {
  const std::vector<std::pair<Shape, int64_t>> shapes{
      {{2, 11, 3, 4}, 5}, {{3, 6, 7}, 4}, {{1, 2, 2, 1, 3}, 9}};
  for (const auto& [x, size] : shapes) {
    cases.add(
        fmt::format("local_response_norm_{}_over_{}", label(x), size), {normal(x)},
        [count = size](const Tensors& in) { return local_response_norm(in[0], count, {.alpha = 0.7}); });
  }
}

void add_line_convolutions(Cases& cases) {
  const auto add = [&](const Shape& x, const Shape& filters, const ConvOptions1d& options) {
    cases.add(fmt::format("conv1d_{}_with_{}", label(x), label(filters)),
              {normal(x), weights(filters), normal({filters[0]})},
              [=](const Tensors& in) { return conv1d(in[0], in[1], in[2], options); });
  };
  add({2, 3, 9}, {5, 3, 3}, {.padding = 1});
  add({3, 8, 17}, {12, 4, 4}, {.stride = 2, .padding = 3, .dilation = 2, .groups = 2});
}

}  // namespace

void add_layer_cases(Cases& cases) {
  for (const auto add : {add_pools, add_batch_norms, add_layer_norms, add_group_norms,
                         add_local_response_norms, add_line_convolutions})
    add(cases);
}

}  // namespace plumb::verify
