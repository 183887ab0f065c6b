#include "layer_shapes.h"

#include <fmt/format.h>

#include "fields.h"

namespace plumb {
namespace {

void require_input(bool fits, const Shape& input, std::string_view wanted) {
  if (!fits) throw InputError(fmt::format("its input must be {}, but is {}", wanted, input.text()));
}

/// A workload's file has no key for these options of the layers, so it would lose them.
void refuse_if(bool is_set, std::string_view options) {
  if (is_set) throw InputError(fmt::format("a workload cannot set {}; write the model as a Module", options));
}

Shape batch_of_one_image(const Shape& input) {
  require_input(input.rank() == 3, input, "[channels, height, width]");
  return {1, input[0], input[1], input[2]};
}

/// Layers that keep the shape and have no weights. Containers are for the caller to walk.
LayerShape infer(const auto& /*layer*/, const Shape& input) { return {input}; }

LayerShape infer(const spec::Linear& layer, const Shape& input) {
  const Shape weight{layer.features, input[-1]};
  return {input.with(input.rank() - 1, layer.features),
          weight.count() + (layer.options.bias ? layer.features : 0)};
}

LayerShape infer(const spec::Conv2d& layer, const Shape& input) {
  const Shape x = batch_of_one_image(input);
  const Shape weight = layer.options.weight_shape(input[0], layer.channels);
  const Size2 size = ConvGeometry::of(x, weight, layer.options.convolution()).output;
  return {{layer.channels, size.h, size.w}, weight.count() + (layer.options.bias ? layer.channels : 0)};
}

LayerShape infer(const OneOf<spec::MaxPool2d, spec::AvgPool2d> auto& layer, const Shape& input) {
  refuse_if(layer.options.ceil_mode || !layer.options.count_include_pad, "ceil_mode or count_include_pad");
  const Size2 size = PoolGeometry::of(batch_of_one_image(input), layer.options).output;
  return {{input[0], size.h, size.w}};
}

LayerShape infer(const spec::GlobalAvgPool& /*layer*/, const Shape& input) {
  return {{batch_of_one_image(input)[1]}};
}

LayerShape infer(const spec::Flatten& /*layer*/, const Shape& input) { return {{input.count()}}; }

LayerShape infer(const spec::BatchNorm& /*layer*/, const Shape& input) {
  require_input(input.rank() != 2, input, "[features] or [channels, height, width]");
  return {input, 2 * input[0]};
}

LayerShape infer(const spec::LayerNorm& layer, const Shape& input) {
  refuse_if(!layer.settings.elementwise_affine || !layer.settings.bias, "elementwise_affine or bias");
  return {input, 2 * input[-1]};
}

LayerShape infer(const spec::Embedding& layer, const Shape& input) {
  require_input(input.rank() == 1, input, "[time] token ids");
  return {{input[0], layer.features}, Shape{layer.vocabulary, layer.features}.count()};
}

template <Cell cell>
LayerShape infer(const spec::Recurrent<cell>& layer, const Shape& input) {
  require_input(input.rank() == 2, input,
                R"([time, features], as from an embedding or from a layer with "output": "sequence")");
  const int64_t directions = layer.options.bidirectional ? 2 : 1;
  const int64_t width = Shape{directions, layer.hidden}.count();
  // For each gate and unit: input weights, recurrent weights and two biases.
  const Shape weights{gate_count(cell), width, input[1] + layer.hidden + 2};
  return {layer.options.output == RecurrentOutput::last ? Shape{width} : Shape{input[0], width},
          weights.count()};
}

}  // namespace

LayerShape shape_of(const spec::Layer::Kind& layer, const Shape& input) {
  return std::visit([&](const auto& kind) { return infer(kind, input); }, layer);
}

}  // namespace plumb
