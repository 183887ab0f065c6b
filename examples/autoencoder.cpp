// A variational autoencoder, with a module, a loss and a training loop of its own. It learns that pictures of
// a blob have two degrees of freedom, and then draws a new one.

#include <cmath>
#include <cstdio>
#include <plumb/plumb.h>

using namespace plumb;

constexpr int64_t side = 12, pixels = side * side, latent = 2;

Tensor blobs(int64_t count) {
  std::vector<float> values;
  for (int64_t image = 0; image < count; ++image) {
    const double x = default_random().uniform(2, side - 3);
    const double y = default_random().uniform(2, side - 3);
    for (int row = 0; row < side; ++row) {
      for (int column = 0; column < side; ++column)
        values.push_back(std::hypot(column - x, row - y) < 2.5 ? 1 : 0);
    }
  }
  return Tensor::from({count, pixels}, values);
}

class Autoencoder : public Module {
 public:
  /// The negative evidence lower bound, for one image.
  Tensor loss(const Tensor& images, Mode mode) const {
    const Tensor code = encoder_(images, mode);
    const Tensor centre = slice(code, 1, 0, latent);
    const Tensor log_variance = slice(code, 1, latent, 2 * latent);
    const Tensor sample = centre + exp(log_variance / 2) * randn_like(centre, noise_);
    const Tensor misfit = binary_cross_entropy_with_logits(decoder_(sample, mode), images) * pixels;
    return misfit + mean(sum(square(centre) + exp(log_variance) - log_variance - 1, {1})) / 2;
  }

  Tensor decode(const Tensor& codes) const { return sigmoid(decoder_(codes, Mode::eval)); }

 private:
  Tensor forward(const Tensor& images, const Context& context) const override {
    return decode(slice(encoder_(images, context), 1, 0, latent));
  }

  Sequential encoder_ = add_module("encoder", Sequential(Linear(pixels, 64), GELU(), Linear(64, 2 * latent)));
  Sequential decoder_ = add_module("decoder", Sequential(Linear(latent, 64), GELU(), Linear(64, pixels)));
  Tensor noise_ = add_generator();
};

int main() {
  const Autoencoder model;
  const Adam adam(model.parameters(), {.lr = 5e-3});

  // Traced at the first call, and replayed from then on.
  auto step = compile(cpu_device(), [&](const Tensor& images) {
    Tensor loss = model.loss(images, Mode::train);
    adam.minimize(loss);
    return loss;
  });

  const auto batches = training_batches(tensor_dataset(blobs(4096)), 64, /*seed=*/1);
  for (int epoch = 0; epoch < 20; ++epoch) {
    Tensor loss;
    for (int64_t index = 0; index < batches->count(); ++index) loss = step(batches->get(epoch, index).input);
    if (epoch % 5 == 4) std::printf("epoch %2d: loss %.2f\n", epoch + 1, loss.item());
  }

  // Outside compile(), ops run at once.
  const std::vector<float> drawn = model.decode(Tensor::from<float>({1, latent}, {0.5, -0.5})).to_vector();
  for (int i = 0; i < pixels; ++i)
    std::printf("%s%s", drawn[i] > 0.5 ? "##" : " .", (i + 1) % side ? "" : "\n");

  const Tensor unseen = blobs(500);
  const double wrong = l1_loss(model(unseen, Mode::eval) > 0.5, unseen).item();
  std::printf("%.1f%% of the pixels of new images come back wrong\n", 100 * wrong);
  return wrong < 0.04 ? 0 : 1;
}
