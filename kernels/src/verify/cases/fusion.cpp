#include <fmt/core.h>

#include "verify/cases.h"
#include "verify/values.h"

// Chains that fuse() turns into epilogues. A ReLU ahead of an op puts its gradient after that op's, and
// an input that is used twice puts an addend there.

namespace plumb::verify {
namespace {

/// Adds the chains around one op, which keeps the shape of `inputs[0]`.
void add_chains(Cases& cases, const std::string& name, const std::vector<Input>& inputs,
                const Cases::Function& op) {
  const auto after_relu = [=](Tensors in) {
    in[0] = relu(in[0]);
    return in;
  };
  cases.add(name + "_between_relus", inputs, [=](const Tensors& in) { return relu(op(after_relu(in))); });
  cases.add(name + "_plus_input", inputs, [=](const Tensors& in) { return op(in) + in[0]; });
  cases.add(name + "_residual_block", inputs, [=](const Tensors& in) {
    const Tensors block = after_relu(in);
    return relu(op(block) + block[0]);
  });
}

void add_convolution_chains(Cases& cases) {
  struct Row {
    std::string name;
    Shape x;
    int64_t kernel;
    ConvOptions options;
  };
  for (const Row& row :
       std::vector<Row>{{"conv3x3_wide", {3, 17, 7, 6}, 3, {.padding = 1}},
                        {"conv3x3_even", {2, 32, 8, 8}, 3, {.padding = 1}},
                        {"conv3x3_tiny_map", {5, 24, 2, 2}, 3, {.padding = 1}},
                        {"conv3x3_narrow", {2, 3, 7, 9}, 3, {.padding = 1}},
                        {"conv5x5", {2, 12, 5, 6}, 5, {.padding = 2}},
                        {"conv5x5_wide", {2, 17, 5, 6}, 5, {.padding = 2}},
                        {"conv1x1_few_pixels", {1, 40, 2, 3}, 1, {}},
                        {"conv1x1", {3, 19, 5, 5}, 1, {}},
                        {"conv_strided", {3, 18, 3, 3}, 3, {.stride = 2, .padding = 2}},
                        {"conv_grouped", {2, 18, 5, 5}, 3, {.padding = 1, .groups = 2}},
                        {"conv_depthwise", {2, 19, 5, 5}, 3, {.padding = 1, .groups = 19}}}) {
    const int64_t channels = row.x[1];
    add_chains(cases, row.name,
               {normal(row.x), weights({channels, channels / row.options.groups, row.kernel, row.kernel}),
                normal({channels})},
               [options = row.options](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); });
  }
}

void add_image_chains(Cases& cases, const Shape& x) {
  const std::string size = "_" + label(x);
  const Shape channels{x[1]};
  for (const bool training : {true, false}) {
    add_chains(cases, (training ? "batch_norm_training" : "batch_norm_evaluation") + size,
               {normal(x), normal(channels), normal(channels), normal(channels).as(Input::state),
                uniform(channels, 0.5, 2).as(Input::state)},
               [=](const Tensors& in) {
                 return batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = training});
               });
  }
  const PoolOptions same{.kernel = 3, .stride = 1, .padding = 1};
  add_chains(cases, "max_pool" + size, {normal(x)},
             [=](const Tensors& in) { return max_pool2d(in[0], same); });
  add_chains(cases, "avg_pool" + size, {normal(x)},
             [=](const Tensors& in) { return avg_pool2d(in[0], same); });
  add_chains(cases, "dropout" + size, {normal(x), given(make_generator(5)).as(Input::state)},
             [](const Tensors& in) { return dropout(in[0], 0.25, in[1]); });
  add_chains(cases, "tanh" + size, {normal(x)}, [](const Tensors& in) { return tanh(in[0]); });
  add_chains(cases, "product" + size, {normal(x), normal(x)},
             [](const Tensors& in) { return in[0] * in[1]; });
}

void add_other_chains(Cases& cases) {
  // The last has an inner size that is cut into blocks, after only one of which the epilogue may run.
  for (const Shape& x : std::vector<Shape>{{1, 5}, {2, 48}, {29, 37}, {7, 530}}) {
    add_chains(cases, "linear_" + label(x), {normal(x), weights({x[1], x[1]}), normal({x[1]})},
               [](const Tensors& in) { return linear(in[0], in[1], in[2]); });
  }
  add_chains(cases, "linear_of_sequences", {normal({3, 5, 12}), weights({12, 12}), normal({12})},
             [](const Tensors& in) { return linear(in[0], in[1], in[2]); });
  add_chains(cases, "layer_norm", {normal({9, 21}), normal({21}), normal({21})},
             [](const Tensors& in) { return layer_norm(in[0], in[1], in[2]); });
  for (const Shape& x : std::vector<Shape>{{3, 19, 5, 6}, {2, 12, 3, 5}, {2, 16, 3, 3}})
    add_image_chains(cases, x);
}

/// A GPU takes these ReLUs into the kernels that read them.
void add_relus_for_readers(Cases& cases) {
  // The last has rows enough for two passes.
  for (const Shape& x : std::vector<Shape>{{5, 3}, {2, 12, 3, 3}, {3, 24, 4, 2}, {1, 8, 92, 91}}) {
    const Shape channels{x[1]};
    // Values that a ReLU cannot be in doubt about, however many there are.
    const auto of_two_values = [=](Random& random) {
      return generate(x, [&] { return random.below(3) > 0 ? 1 : -2; });
    };
    const std::vector<Input> inputs{{of_two_values, Input::variable},
                                    normal(channels),
                                    normal(channels),
                                    normal(channels).as(Input::state),
                                    uniform(channels, 0.5, 2).as(Input::state)};
    const auto norm = [](const Tensors& in) {
      return batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = true});
    };
    cases.add("batch_norm_relu_" + label(x), inputs, [=](const Tensors& in) { return relu(norm(in)); });
    cases.add("batch_norm_shortcut_" + label(x), inputs, [=](const Tensors& in) {
      const Tensor block = relu(norm(in) + in[0]);
      return tanh(block) + block;
    });
  }
  for (const int64_t features : {5, 24}) {
    cases.add(fmt::format("linear_relu_dropout_{}", features),
              {normal({3, 7}), weights({features, 7}), normal({features}),
               given(make_generator(7)).as(Input::state)},
              [](const Tensors& in) { return dropout(relu(linear(in[0], in[1], in[2])), 0.5, in[3]); });
  }
  const Tensor extremes = floats({4, 1}, {not_a_number, infinity, -infinity, 1});
  cases.add("linear_relu_dropout_non_finite",
            {given(extremes), given(Tensor::full({16, 1}, 2)), given(make_generator(7)).as(Input::state)},
            [](const Tensors& in) { return dropout(relu(linear(in[0], in[1])), 0.5, in[2]); });
  cases.add("conv_relu_non_finite",
            {given(floats({4, 1, 1, 1}, extremes.to_vector())), given(Tensor::full({8, 1, 1, 1}, 2)),
             given(Tensor::full({8}, 1))},
            [](const Tensors& in) { return relu(conv2d(in[0], in[1], in[2])); });
  // More taps than a byte can number.
  cases.add("relu_wide_pool", {normal({1, 8, 17, 16})},
            [](const Tensors& in) { return max_pool2d(relu(in[0]), {.kernel = 16}); });
}

/// The CPU takes these activations into a norm, and the products into the sums that read them.
void add_mobile_blocks(Cases& cases) {
  // The last has several blocks of rows in an image, and in each of those several of a chain.
  for (const Shape& x : std::vector<Shape>{{3, 19, 5, 6}, {2, 600, 2, 3}, {2, 24, 19, 19}}) {
    const Shape channels{x[1]};
    const std::vector<Input> inputs{normal(x), normal(channels), normal(channels),
                                    normal(channels).as(Input::state),
                                    uniform(channels, 0.5, 2).as(Input::state)};
    const auto norm = [](const Tensors& in, bool training = true) {
      return batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = training});
    };
    const auto excited = [](const Tensor& maps) {
      return maps * sigmoid(avg_pool2d(maps, {.kernel = {maps.shape()[2], maps.shape()[3]}}));
    };
    cases.add("squeeze_and_excite_" + label(x), inputs,
              [=](const Tensors& in) { return excited(silu(norm(in))); });
    if (x[0] == 2) continue;
    cases.add("batch_norm_hardswish_" + label(x), inputs,
              [=](const Tensors& in) { return hardswish(norm(in)); });
    cases.add("batch_norm_gelu_plus_input_" + label(x), inputs,
              [=](const Tensors& in) { return gelu(norm(in, /*training=*/false)) + in[0]; });
    cases.add("batch_norm_clipped_relu_" + label(x), inputs,
              [=](const Tensors& in) { return clipped_relu(norm(in), 1); });
    cases.add("batch_norm_clamp_" + label(x), inputs,
              [=](const Tensors& in) { return clamp(norm(in) * 3, 0, 6); });
    std::vector<Input> with_gates = inputs;
    with_gates.insert(with_gates.begin(), {normal({x[0], x[1], 1, 1}), normal({x[2], x[3]})});
    cases.add("batch_norm_gated_" + label(x), with_gates,
              [=](const Tensors& in) { return silu(norm({in.begin() + 2, in.end()})) * in[0] + in[1]; });
    cases.add("batch_norm_times_input_" + label(x), inputs,
              [=](const Tensors& in) { return norm(in) * in[0]; });
  }
  cases.add("norms_beside_a_residual", {normal({2, 140, 37}), normal({37}), normal({37})},
            [](const Tensors& in) {
              const Tensor stream = sin(layer_norm(in[0], in[1], in[2])) + in[0];
              return sin(rms_norm(stream, in[1])) + stream;
            });
  for (const Shape& scale : std::vector<Shape>{{37}, {5, 70, 1}, {1}})
    cases.add("scaled_by_" + label(scale), {normal({5, 70, 37}), normal(scale)},
              [](const Tensors& in) { return in[0] * in[1]; });
}

Tensor with_rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const int64_t width = x.shape()[-1];
  return x * cos + concat({-slice(x, -1, width / 2, width), slice(x, -1, 0, width / 2)}, -1) * sin;
}

/// The halves of a table differ, as a model's do not, so that a mix-up of them shows.
void add_rotary_embeddings(Cases& cases) {
  const auto add = [&](const std::string& name, const Shape& x, const Shape& table,
                       const std::function<Tensor(const Tensor&)>& viewed) {
    cases.add("rotary_" + name, {normal(x), normal(table).as(Input::fixed), normal(table).as(Input::fixed)},
              [=](const Tensors& in) { return with_rotary_embedding(viewed(in[0]), in[1], in[2]); });
  };
  const auto whole = [](const Tensor& x) { return x; };
  add("of_a_pair", {2}, {2}, whole);
  add("of_odd_halves", {3, 5, 6}, {5, 6}, whole);
  add("by_rows", {2, 3, 5, 8}, {2, 1, 5, 8}, whole);
  add("of_heads", {2, 70, 3, 64}, {1, 1, 70, 64}, [](const Tensor& x) { return transpose(x, 1, 2); });
  for (const int64_t first : {0, 2})
    add(fmt::format("of_a_part_from_{}", first), {2, 5, 20}, {5, 8},
        [=](const Tensor& x) { return slice(x, -1, first, first + 8); });
  cases.add("rotary_with_learnt_tables", {normal({3, 5, 8}), normal({5, 8}), normal({5, 8})},
            [](const Tensors& in) { return with_rotary_embedding(in[0], in[1], in[2]); });
}

/// The CPU pools a first layer's map in its convolution.
void add_first_layers(Cases& cases) {
  const auto add = [&](const std::string& name, const Shape& x, const PoolOptions& pooling, bool has_relu) {
    cases.add("first_layer_" + name,
              {normal(x).as(Input::fixed), weights({19, x[1], 3, 3}), has_relu ? normal({19}) : absent()},
              [=](const Tensors& in) {
                const Tensor map = conv2d(in[0], in[1], in[2], {.padding = 1});
                return max_pool2d(has_relu ? relu(map) : map, pooling);
              });
  };
  add("with_a_margin", {5, 1, 7, 9}, {.kernel = 2}, true);
  add("of_several_blocks", {3, 3, 22, 20}, {.kernel = 2}, true);
  add("with_overlapping_windows", {7, 3, 6, 5}, {.kernel = 3, .stride = 2, .padding = 1}, false);
}

void add_networks(Cases& cases) {
  for (const int64_t kernel : {2, 3}) {
    cases.add(fmt::format("conv_relu_pool_{}", kernel),
              {normal({3, 16, 9, 9}), weights({24, 16, 3, 3}), normal({24})}, [=](const Tensors& in) {
                return max_pool2d(relu(conv2d(in[0], in[1], in[2], {.padding = 1})),
                                  {.kernel = kernel, .stride = 2});
              });
  }
  cases.add("unpadded_conv_after_relu", {normal({5, 17, 9, 9}), weights({16, 17, 3, 3})},
            [](const Tensors& in) { return conv2d(relu(in[0]), in[1], {}); });
  cases.add("small_cnn",
            {normal({5, 1, 12, 12}).as(Input::fixed), weights({16, 1, 3, 3}), normal({16}),
             weights({17, 16, 3, 3}), normal({17}), weights({21, 272}), normal({21}), weights({10, 21}),
             indices({5}, 10), given(make_generator(6)).as(Input::state)},
            [](const Tensors& in) {
              const Tensor maps =
                  max_pool2d(relu(conv2d(relu(conv2d(in[0], in[1], in[2])), in[3], in[4])), {.kernel = 2});
              const Tensor hidden = dropout(relu(linear(flatten(maps), in[5], in[6])), 0.5, in[9]);
              return cross_entropy(linear(hidden, in[7]), in[8]);
            });
  // In a mixed precision, the sum is float32 and its branch has 16 bits.
  cases.add("transformer_block",
            {normal({3, 50, 24}), normal({24}), normal({24}), weights({24, 24}), normal({24}),
             given(make_generator(8)).as(Input::state)},
            [](const Tensors& in) {
              return in[0] + dropout(linear(layer_norm(in[0], in[1], in[2]), in[3], in[4]), 0.25, in[5]);
            });
  cases.add("linear_relu_non_finite",
            {given(floats({4, 1}, {not_a_number, infinity, -infinity, 1})), given(Tensor::full({19, 1}, 2))},
            [](const Tensors& in) { return relu(linear(in[0], in[1])); });
}

}  // namespace

void add_fusion_cases(Cases& cases) {
  for (const auto add : {add_convolution_chains, add_other_chains, add_relus_for_readers, add_mobile_blocks,
                         add_rotary_embeddings, add_first_layers, add_networks})
    add(cases);
}

}  // namespace plumb::verify
