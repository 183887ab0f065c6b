#include "plumb/core/autodiff.h"
#include "verify/cases.h"

// In a mixed precision a step's inputs and results are float32, so an op has 16 bits on both sides only
// between two products.

namespace plumb::verify {
namespace {

/// `op` takes the first product's result, and then `operands`.
void add_between_convolutions(Cases& cases, const std::string& name, const Shape& maps,
                              std::vector<Input> operands, const Cases::Function& op) {
  operands.insert(operands.begin(), normal(maps.with(1, 2)));
  operands.push_back(weights({maps[1], 2, 1, 1}).as(Input::fixed));
  operands.push_back(weights({2, maps[1], 1, 1}).as(Input::fixed));
  cases.add(name + "_between_products_" + label(maps), operands, [=](Tensors in) {
    in[0] = conv2d(in[0], in[in.size() - 2], {});
    return conv2d(op(in), in.back(), {});
  });
}

void add_image_ops(Cases& cases, const Shape& maps) {
  const Shape channels{maps[1]};
  const auto add_norm = [&](const std::string& name, const auto& then) {
    add_between_convolutions(cases, name, maps,
                             {normal(channels), normal(channels), normal(channels).as(Input::state),
                              uniform(channels, 0.5, 2).as(Input::state), normal({maps[2], maps[3]})},
                             [=](const Tensors& in) {
                               return then(batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = true}),
                                           in);
                             });
  };
  add_norm("batch_norm_plus_input", [](const Tensor& y, const Tensors& in) { return y + in[0]; });
  add_norm("batch_norm_silu_plus_input", [](const Tensor& y, const Tensors& in) { return silu(y) + in[0]; });
  // Its chain has an operand in float32.
  add_norm("batch_norm_gated", [](const Tensor& y, const Tensors& in) { return silu(y) * in[5]; });
  add_between_convolutions(cases, "squeeze_and_excite", maps, {}, [=](const Tensors& in) {
    return in[0] * sigmoid(avg_pool2d(in[0], {.kernel = {maps[2], maps[3]}}));
  });
}

void add_row_ops(Cases& cases, int64_t rows, int64_t columns) {
  const std::string suffix = "_between_products_" + label({rows, columns});
  const std::vector<Input> inputs{normal({rows, 3}), weights({columns, 3}).as(Input::fixed),
                                  weights({2, columns}).as(Input::fixed), normal({columns})};
  cases.add("layer_norm" + suffix, inputs,
            [](const Tensors& in) { return linear(layer_norm(linear(in[0], in[1]), in[3], in[3]), in[2]); });
  cases.add("rms_norm_beside_a_residual" + suffix, inputs, [](const Tensors& in) {
    const Tensor x = linear(in[0], in[1]);
    return linear(rms_norm(x, in[3]), in[2]) + linear(x, in[2]);
  });
  const std::vector<Input> labelled{inputs[0].as(Input::fixed), inputs[1], indices({rows}, columns)};
  const auto loss = [](const Tensors& in) { return cross_entropy(linear(in[0], in[1]), in[2]); };
  cases.add("cross_entropy_alone" + suffix, labelled, loss);
  // The gradient is taken here, as in training. Were it scaled afterwards, the loss would give it in float32.
  cases.add("cross_entropy" + suffix, labelled,
            [=](const Tensors& in) { return gradients(loss(in), {in[1]})[0]; });
}

}  // namespace

void add_cases_between_products(Cases& cases) {
  // The second of each is taken in several pieces.
  for (const Shape& maps : std::vector<Shape>{{3, 19, 3, 2}, {2, 21, 19, 19}}) add_image_ops(cases, maps);
  add_row_ops(cases, 1, 21);
  add_row_ops(cases, 290, 37);
  cases.add("first_layer_before_a_product",
            {normal({5, 1, 7, 9}).as(Input::fixed), weights({19, 1, 3, 3}), weights({2, 19, 1, 1})},
            [](const Tensors& in) {
              return conv2d(max_pool2d(conv2d(in[0], in[1], {}), {.kernel = 2}), in[2], {});
            });
}

}  // namespace plumb::verify
