#include "plumb/models/catalogue.h"

#include "imagenet.h"
#include "layer_lists.h"

namespace plumb {
namespace words {
namespace {

Layers batch_norm() { return {spec::BatchNorm{}}; }
Layers layer_norm() { return {spec::LayerNorm{}}; }
Layers embedding(int64_t vocabulary, int64_t features) { return {spec::Embedding{vocabulary, features}}; }
Layers gru(int64_t hidden) { return {spec::GRU{hidden}}; }
Layers lstm(int64_t hidden) { return {spec::LSTM{hidden}}; }
Layers lstm_sequence(int64_t hidden) { return {spec::LSTM{hidden, {.output = RecurrentOutput::sequence}}}; }

Layers conv(int64_t channels, int64_t padding = 1) {
  return Layers{spec::Conv2d{channels, {.kernel = 3, .padding = padding}}} + relu();
}

Layers bare_conv(int64_t channels, int64_t kernel, int64_t stride = 1) {
  return {spec::Conv2d{channels, {.kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false}}};
}

Layers normed_conv(int64_t channels, int64_t stride = 1) {
  return bare_conv(channels, 3, stride) + batch_norm() + relu();
}

Layers basic_block(int64_t channels, int64_t stride = 1, const Layers& shortcut = {}) {
  const Layers body = normed_conv(channels, stride) + bare_conv(channels, 3) + batch_norm();
  return Layers{spec::Residual{body, shortcut}} + relu();
}

/// The first block changes the size, so its shortcut is a 1x1 convolution, followed by `shortcut_end`.
Layers stage(int blocks, int64_t channels, int64_t stride, const Layers& shortcut_end = {}) {
  return basic_block(channels, stride, bare_conv(channels, 1, stride) + shortcut_end) +
         basic_block(channels) * (blocks - 1);
}

AdamOptions adam(double lr) { return {.lr = lr}; }

std::vector<CatalogueEntry> small_models() {
  const Shape mnist{1, 28, 28}, cifar{3, 32, 32}, taxi{144, 11};
  const auto dropped = [](int64_t features) { return dense(features) + drop(0.2); };
  const auto normed_dense = [](int64_t features) {
    return linear(features) + layer_norm() + relu() + drop(0.1);
  };
  const Layers normed = layer_norm() + drop(0.1);

  // clang-format off
  return {
      {"Fashion-MNIST", "two convolutions",
       {.name = "cnn-mnist", .input = mnist,
        .layers = conv(32, 0) + pool() + conv(64, 0) + pool() + flatten() + linear(10),
        .optimizer = adam(1e-3), .batch = 128}},
      {"CIFAR-10", "VGG-16 with batch norm",
       {.name = "vgg16", .input = cifar,
        .layers = normed_conv(64) * 2 + pool() + normed_conv(128) * 2 + pool() + normed_conv(256) * 3 + pool() +
                  (normed_conv(512) * 3 + pool()) * 2 + flatten() + linear(10),
        .optimizer = adam(1e-3), .batch = 64}},
      {"CIFAR-10", "ResNet-18",
       {.name = "resnet18", .input = cifar,
        .layers = normed_conv(64) + basic_block(64) * 2 + stage(2, 128, 2, batch_norm()) +
                  stage(2, 256, 2, batch_norm()) + stage(2, 512, 2, batch_norm()) + global_pool() + linear(10),
        .optimizer = adam(1e-3), .batch = 64}},
      {"IMDB", "embedding and LSTM",
       {.name = "lstm-imdb", .input = {200},
        .layers = embedding(20'000, 128) + lstm(128) + linear(2),
        .optimizer = adam(1e-3), .batch = 64}},
      {"Fashion-MNIST", "two dense layers with dropout",
       {.name = "mlp-simple", .input = mnist,
        .layers = flatten() + dropped(256) + dropped(128) + linear(10),
        .optimizer = adam(1e-4), .batch = 64}},
      {"Fashion-MNIST", "ten dense layers with dropout",
       {.name = "mlp-complex", .input = mnist,
        .layers = flatten() + dropped(800) * 2 + dropped(640) * 2 + dropped(480) * 2 + dropped(320) * 2 +
                  dropped(160) * 2 + linear(10),
        .optimizer = adam(3e-5), .batch = 64, .init = Init::he_uniform}},
      {"CIFAR-10", "two convolutions with dropout",
       {.name = "cnn-simple", .input = cifar,
        .layers = (conv(32) + pool() + drop(0.2)) * 2 + flatten() + dropped(128) * 2 + linear(10),
        .optimizer = adam(1e-4), .batch = 64}},
      {"CIFAR-10", "ResNet-32",
       {.name = "cnn-complex", .input = cifar,
        .layers = normed_conv(64) + stage(5, 16, 1) + stage(5, 32, 2) + stage(5, 64, 2) + global_pool() +
                  linear(10),
        .optimizer = adam(1e-3), .batch = 64}},
      {"taxi series", "two small LSTMs",
       {.name = "lstm-simple", .input = taxi,
        .layers = lstm_sequence(16) + drop(0.1) + lstm(16) + drop(0.1) + dense(8) + drop(0.1) + linear(1),
        .loss = Loss::mse, .optimizer = adam(1e-4), .batch = 64}},
      {"taxi series", "three LSTMs with layer norm",
       {.name = "lstm-complex", .input = taxi,
        .layers = lstm_sequence(512) + normed + lstm_sequence(256) + normed + lstm(128) + normed +
                  normed_dense(128) + normed_dense(64) + normed_dense(32) + linear(1),
        .loss = Loss::mse, .optimizer = adam(1e-4), .batch = 64}},
      {"MNIST", "two dense layers",
       {.name = "mlp-mnist", .input = mnist,
        .layers = flatten() + dense(128) + dense(64) + linear(10),
        .optimizer = adam(1e-3), .batch = 128}},
      {"CIFAR-10", "ten-convolution VGG without batch norm",
       {.name = "vgg-cifar", .input = cifar,
        .layers = conv(64) * 2 + pool() + conv(128) * 2 + pool() + conv(256) * 3 + pool() + conv(512) * 3 +
                  pool() + flatten() + dense(512) + dense(256) + linear(10),
        .optimizer = adam(1e-4), .batch = 128, .init = Init::he_normal}},
      {"IMDB as GloVe-50 vectors", "LSTM on fixed word vectors",
       {.name = "lstm-glove", .input = {250, 50},
        .layers = lstm(128) + linear(2),
        .optimizer = adam(1e-3), .batch = 128}},
      {"CIFAR-10", "four convolutions, trained with SGD",
       {.name = "cnn-rosetta", .input = cifar,
        .layers = conv(50) * 2 + pool() + drop(0.25) + conv(100) * 2 + pool() + drop(0.25) + flatten() +
                  dense(512) + drop(0.5) + linear(10),
        .optimizer = SgdOptions{.lr = 0.01, .momentum = 0.9}, .batch = 64}},
      {"IMDB", "embedding and GRU",
       {.name = "gru-imdb", .input = {150},
        .layers = embedding(30'000, 125) + gru(100) + linear(2),
        .optimizer = adam(1e-3), .batch = 64}},
  };
  // clang-format on
}

}  // namespace
}  // namespace words

const std::vector<CatalogueEntry>& catalogue() {
  static const std::vector<CatalogueEntry> entries = [] {
    std::vector<CatalogueEntry> all = words::small_models();
    for (CatalogueEntry& entry : imagenet_models()) all.push_back(std::move(entry));
    return all;
  }();
  return entries;
}

}  // namespace plumb
