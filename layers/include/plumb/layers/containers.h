#pragma once

#include <string>
#include <vector>

#include "plumb/layers/module.h"

namespace plumb {

/// Runs layers in order; with none it is the identity. Their tensors are named by position: `0.weight`.
class Sequential : public Module {
 public:
  Sequential() = default;
  explicit Sequential(std::vector<Layer> layers);
  template <std::derived_from<Module>... Modules>
  explicit Sequential(Modules... modules) : Sequential(std::vector<Layer>{Layer(std::move(modules))...}) {}

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  std::vector<Layer> layers_;
};

/// body(x) + shortcut(x), which must have one shape. Tensors are named `body.0.weight` and
/// `shortcut.0.weight`.
class Residual : public Module {
 public:
  explicit Residual(Sequential body, Sequential shortcut = {});

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  Sequential body_, shortcut_;
};

/// Joins its branches' results along channel_axis(). Tensors are named `branches.1.0.weight`.
class Concat : public Module {
 public:
  explicit Concat(std::vector<Sequential> branches);
  template <std::same_as<Sequential>... Branches>
  explicit Concat(Branches... branches) : Concat(std::vector<Sequential>{std::move(branches)...}) {}

  /// The channels of a batch of images, and otherwise the features, which are last.
  static int channel_axis(const Shape& batch) { return batch.rank() == 4 ? 1 : batch.rank() - 1; }

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  std::vector<Sequential> branches_;
};

/// Gives a layer its whole name, in place of its position: its tensors are `name.weight` however deep it
/// lies.
class Named : public Module {
 public:
  Named(const std::string& name, Layer layer);

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  Layer layer_;
};

}  // namespace plumb
