#include <fmt/core.h>

#include "plumb/core/ops/matmul.h"
#include "verify/cases.h"

namespace plumb::verify {
namespace {

void add_matmul(Cases& cases, std::string_view family, int64_t m, int64_t n, int64_t k, ops::MatMul op,
                bool bias) {
  cases.add(fmt::format("{}_{}x{}x{}_{}", family, m, n, k, op.attributes()),
            {normal(op.transpose_a ? Shape{k, m} : Shape{m, k}),
             normal(op.transpose_b ? Shape{n, k} : Shape{k, n}), bias ? normal({n}) : absent()},
            [=](const Tensors& in) { return apply_op(op, in)[0]; });
}

void add_matmuls(Cases& cases) {
  for (const ops::MatMul op : {ops::MatMul{false, false}, {false, true}, {true, false}, {true, true}}) {
    // The gradients turn each long side into the other two.
    for (const auto [m, n, k] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                    {1, 37, 5},
                                                                    {23, 1, 9},
                                                                    {5, 7, 1},
                                                                    {12, 32, 16},
                                                                    {13, 33, 17},
                                                                    {67, 10, 129},
                                                                    {7, 19, 1100},
                                                                    {530, 21, 35}}) {
      add_matmul(cases, "matmul", m, n, k, op, (m + k) % 3 != 0);
    }
  }
  add_matmul(cases, "matmul", 263, 277, 269, {false, true}, true);
  add_matmul(cases, "matmul", 9, 4200, 11, {false, true}, true);
  add_matmul(cases, "matmul", 3, 203, 88, {false, true}, true);
  add_matmul(cases, "matmul", 125, 700, 460, {false, true}, true);
  add_matmul(cases, "matmul", 40, 290, 530, {false, false}, false);
  add_matmul(cases, "matmul", 3, 1100, 71, {false, false}, true);

  Random random(1);
  for (int index = 0; index < 24; ++index) {
    const std::array sizes{between(random, 1, 70), between(random, 1, 70), between(random, 1, 70)};
    add_matmul(cases, fmt::format("random_matmul_{}", index), sizes[0], sizes[1], sizes[2],
               {index % 2 == 1, index % 4 >= 2}, index % 3 != 0);
  }
  for (const auto& [a, b] : std::vector<std::pair<Shape, Shape>>{{{1, 5, 3}, {1, 3, 2}},
                                                                 {{7, 17, 33}, {7, 33, 19}},
                                                                 {{2, 3, 4, 5}, {3, 5, 6}},
                                                                 {{4, 5}, {3, 5, 1}},
                                                                 {{2, 3, 4}, {4, 5}}}) {
    cases.add("matmul_of_" + label(a) + "_by_" + label(b), {normal(a), normal(b)},
              [](const Tensors& in) { return matmul(in[0], in[1]); });
  }
  cases.add("transposed_convolution", {normal({2, 6, 4, 5}), weights({6, 2, 3, 4}), normal({4})},
            [](const Tensors& in) {
              return conv_transpose2d(in[0], in[1], in[2], {.stride = 2, .padding = 1, .groups = 2}, {1, 0});
            });
  cases.add("linear_over_a_sequence", {normal({3, 5, 7}), weights({9, 7}), normal({9})},
            [](const Tensors& in) { return linear(in[0], in[1], in[2]); });
}

struct Convolution {
  Shape x;
  int64_t filters;
  Size2 kernel;
  ConvOptions options{};
  bool bias = true;
};

void add_convolution(Cases& cases, std::string_view family, const Convolution& row) {
  const ConvOptions& options = row.options;
  cases.add(
      fmt::format("{}_{}_to_{}_k{}_s{}_p{}_d{}_g{}", family, label(row.x), row.filters, row.kernel.text(),
                  options.stride.text(), options.padding.text(), options.dilation.text(), options.groups),
      {normal(row.x), weights({row.filters, row.x[1] / options.groups, row.kernel.h, row.kernel.w}),
       row.bias ? normal({row.filters}) : absent()},
      [=](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); });
}

/// 3x3 or 5x5 at stride 1 with many channels, which is where Winograd's algorithm applies.
void add_winograd_shapes(Cases& cases) {
  constexpr std::array<int64_t, 5> widths{16, 17, 24, 32, 50};
  for (int64_t size = 1; size <= 13; ++size) {
    for (int64_t padding = size < 3 ? 1 : 0; padding <= 2; ++padding) {
      add_convolution(cases, "conv3x3",
                      {{1 + (size + padding) % (size < 7 ? 3 : 1), widths[(size + padding) % 5], size, size},
                       widths[(2 * size + padding) % 5],
                       3,
                       {.padding = padding},
                       size % 4 != 0});
    }
  }
  for (const Convolution& row : std::vector<Convolution>{{{37, 16, 12, 12}, 16, 3, {.padding = 1}},
                                                         {{131, 17, 4, 4}, 24, 3, {.padding = 1}},
                                                         {{67, 32, 2, 2}, 48, 3, {.padding = 1}},
                                                         {{2, 16, 5, 29}, 17, 3, {.padding = {0, 2}}},
                                                         {{1, 24, 31, 3}, 16, 3, {.padding = {1, 0}}},
                                                         {{2, 270, 4, 4}, 18, 3, {.padding = 1}},
                                                         {{2, 18, 4, 4}, 270, 3, {.padding = 1}},
                                                         {{3, 64, 8, 8}, 64, 3, {.padding = 1}},
                                                         {{1, 16, 3, 4}, 16, 3, {.padding = 3}}}) {
    add_convolution(cases, "conv3x3", row);
  }
  // Unpadded, the output has fewer tiles than the input.
  add_convolution(cases, "conv3x3", {{7, 19, 13, 14}, 17, 3});
  add_convolution(cases, "conv3x3", {{5, 70, 6, 5}, 16, 3, {.padding = {0, 1}}});
  for (int64_t padding = 0; padding <= 5; ++padding) {
    add_convolution(
        cases, "conv5x5",
        {{6 - padding, widths[padding % 5], 9 - padding, 8}, widths[padding % 3], 5, {.padding = padding}});
  }
}

void add_other_shapes(Cases& cases) {
  for (const Convolution& row : std::vector<Convolution>{
           // First layers.
           {{5, 1, 28, 28}, 32, 3},
           {{3, 2, 9, 11}, 7, 5, {.padding = 2}},
           {{7, 3, 16, 16}, 24, 3, {.padding = 1}},
           {{2, 3, 23, 23}, 17, 7, {.stride = 2, .padding = 3}},
           {{1, 3, 35, 31}, 9, 11, {.stride = 4, .padding = 2}},
           // Pointwise.
           {{1, 1, 1, 1}, 1, 1},
           {{3, 19, 5, 7}, 37, 1},
           {{9, 16, 13, 13}, 8, 1, {}, false},
           {{2, 300, 3, 3}, 20, 1},
           {{3, 17, 8, 7}, 33, 1, {.stride = 2}},
           {{2, 5, 4, 4}, 6, 1, {.padding = 1}},
           // Strides, some of which skip pixels, and dilations.
           {{3, 16, 9, 10}, 24, 3, {.stride = 2, .padding = 1}},
           {{2, 7, 12, 11}, 5, 2, {.stride = 3}},
           {{2, 6, 9, 12}, 18, {2, 4}, {.stride = {1, 2}, .padding = {1, 0}}},
           {{2, 16, 9, 9}, 16, 3, {.padding = 2, .dilation = 2}},
           {{2, 5, 13, 12}, 7, 3, {.stride = 2, .padding = 1, .dilation = {3, 2}}},
           // Other kernels.
           {{2, 17, 7, 7}, 19, 5, {.padding = 2}},
           {{2, 16, 6, 9}, 16, {1, 7}, {.padding = {0, 3}}},
           {{4, 9, 5, 5}, 11, 5},
           // Few pixels beside the filters.
           {{2, 9, 5, 6}, 45, 3, {.stride = 2, .padding = 1}},
           {{1, 40, 3, 4}, 70, 1},
           // Groups, down to depthwise.
           {{2, 32, 6, 6}, 32, 3, {.padding = 1, .groups = 2}},
           {{3, 15, 7, 6}, 21, 3, {.stride = 2, .groups = 3}},
           {{2, 12, 5, 5}, 8, 1, {.groups = 4}},
           {{9, 19, 13, 11}, 19, 3, {.padding = 1, .groups = 19}},
           {{2, 32, 8, 8}, 32, 3, {.stride = 2, .padding = 1, .groups = 32}, false},
           {{2, 21, 5, 2}, 21, {3, 5}, {.stride = {1, 3}, .padding = {3, 5}, .dilation = 2, .groups = 21}},
           {{1, 21, 9, 29}, 21, 7, {.padding = 3, .groups = 21}},
           {{2, 8, 7, 37}, 8, 5, {.stride = 2, .padding = 2, .groups = 8}},
           {{1, 3, 13, 26}, 3, {4, 11}, {.stride = {4, 2}, .dilation = 2, .groups = 3}},
           {{2, 5, 7, 7}, 15, 5, {.padding = 2, .groups = 5}}}) {
    add_convolution(cases, "conv", row);
  }
}

void add_random_convolutions(Cases& cases) {
  Random random(2);
  const auto size = [&](int64_t low, int64_t high) {
    return Size2{between(random, low, high), between(random, low, high)};
  };
  for (int index = 0; index < 40; ++index) {
    const Size2 kernel = size(1, 4);
    const ConvOptions options{.stride = size(1, 1 + index % 3),
                              .padding = size(0, 2),
                              .dilation = size(1, 1 + index % 2),
                              .groups = index % 4 == 0 ? between(random, 2, 3) : 1};
    const Size2 slack = size(1, 8);
    const Shape x{between(random, 1, 4), options.groups * between(random, 1, 20),
                  (kernel.h - 1) * options.dilation.h + slack.h,
                  (kernel.w - 1) * options.dilation.w + slack.w};
    add_convolution(cases, fmt::format("random_conv_{}", index),
                    {x, options.groups * between(random, 1, 20), kernel, options, index % 5 != 0});
    if (index % 3 == 0) continue;
    ConvOptions depthwise = options;
    depthwise.groups = x[1];
    add_convolution(cases, fmt::format("random_depthwise_{}", index),
                    {x.with(3, x[3] + index / 2), x[1], kernel, depthwise});
  }
}

}  // namespace

void add_product_cases(Cases& cases) {
  for (const auto add : {add_matmuls, add_winograd_shapes, add_other_shapes, add_random_convolutions})
    add(cases);
}

}  // namespace plumb::verify
