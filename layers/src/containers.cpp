#include "plumb/layers/containers.h"

#include <fmt/format.h>

#include "plumb/core/functions.h"

namespace plumb {

Sequential::Sequential(std::vector<Layer> layers) {
  for (Layer& layer : layers) layers_.push_back(add_module(std::to_string(layers_.size()), std::move(layer)));
}

Tensor Sequential::forward(const Tensor& x, const Context& context) const {
  Tensor y = x;
  for (const Layer& layer : layers_) y = layer(y, context);
  return y;
}

Residual::Residual(Sequential body, Sequential shortcut)
    : body_(add_module("body", std::move(body))), shortcut_(add_module("shortcut", std::move(shortcut))) {}

Tensor Residual::forward(const Tensor& x, const Context& context) const {
  const Tensor body = body_(x, context);
  const Tensor shortcut = shortcut_(x, context);
  // The sum would otherwise broadcast, and hide the mistake.
  if (body.shape() != shortcut.shape()) {
    throw InputError(fmt::format("a residual's body gives {} and its shortcut {}, but they must be equal",
                                 body.shape().text(), shortcut.shape().text()));
  }
  return body + shortcut;
}

Concat::Concat(std::vector<Sequential> branches) {
  if (branches.empty()) throw InputError("a concat needs at least one branch");
  for (Sequential& branch : branches) {
    branches_.push_back(add_module(fmt::format("branches.{}", branches_.size()), std::move(branch)));
  }
}

Tensor Concat::forward(const Tensor& x, const Context& context) const {
  Tensors results;
  for (const Sequential& branch : branches_) results.push_back(branch(x, context));
  return concat(results, channel_axis(results[0].shape()));
}

Named::Named(const std::string& name, Layer layer) : layer_(add_module(name, std::move(layer))) {
  fix_names();
}

Tensor Named::forward(const Tensor& x, const Context& context) const { return layer_(x, context); }

}  // namespace plumb
