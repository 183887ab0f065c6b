#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "plumb/layers/recurrent.h"
#include "plumb/layers/weighted.h"

// Layers as a workload describes them: with no weights, and with input widths left to be inferred.

namespace plumb::spec {

struct Layer;
using Layers = std::vector<Layer>;

struct Linear {
  static constexpr std::string_view type = "linear";
  int64_t features = 0;
  LinearOptions options{};
};
struct Conv2d {
  static constexpr std::string_view type = "conv2d";
  int64_t channels = 0;
  Conv2dOptions options{};
};
struct MaxPool2d {
  static constexpr std::string_view type = "max_pool2d";
  PoolOptions options{};
};
struct AvgPool2d {
  static constexpr std::string_view type = "avg_pool2d";
  PoolOptions options{};
};
struct GlobalAvgPool {
  static constexpr std::string_view type = "global_avg_pool";
};
struct BatchNorm {
  static constexpr std::string_view type = "batch_norm";
  BatchNormSettings settings{};
};
struct LayerNorm {
  static constexpr std::string_view type = "layer_norm";
  LayerNormSettings settings{};
};
struct ReLU {
  static constexpr std::string_view type = "relu";
};
struct Tanh {
  static constexpr std::string_view type = "tanh";
};
struct Sigmoid {
  static constexpr std::string_view type = "sigmoid";
};
struct Flatten {
  static constexpr std::string_view type = "flatten";
};
struct Dropout {
  static constexpr std::string_view type = "dropout";
  double rate = 0;
};
struct Embedding {
  static constexpr std::string_view type = "embedding";
  int64_t vocabulary = 0;
  int64_t features = 0;
};
template <Cell cell>
struct Recurrent {
  static constexpr std::string_view type = cell == Cell::lstm ? "lstm" : "gru";
  int64_t hidden = 0;
  RecurrentOptions options{};
};
using LSTM = Recurrent<Cell::lstm>;
using GRU = Recurrent<Cell::gru>;
// These two have no default initialisers, which Clang would need Layer to be complete for.
struct Residual {
  static constexpr std::string_view type = "residual";
  Layers body;
  /// The identity when empty.
  Layers shortcut;
};
struct Concat {
  static constexpr std::string_view type = "concat";
  std::vector<Layers> branches;
};

struct Layer {
  using Kind = std::variant<Linear, Conv2d, MaxPool2d, AvgPool2d, GlobalAvgPool, BatchNorm, LayerNorm, ReLU,
                            Tanh, Sigmoid, Flatten, Dropout, Embedding, LSTM, GRU, Residual, Concat>;

  Layer() = default;
  template <class T>
    requires requires { T::type; }
  Layer(T layer, std::string whole_name = {})  // NOLINT(google-explicit-constructor)
      : kind(std::move(layer)), name(std::move(whole_name)) {}

  std::string_view type_name() const {
    return std::visit([](const auto& layer) { return layer.type; }, kind);
  }

  Kind kind;
  /// The layer's whole name, however deep it lies. When empty, it is named by its position.
  std::string name;
};

}  // namespace plumb::spec
