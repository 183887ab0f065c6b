// Trains a small CNN to tell a horizontal line from a vertical one in a noisy image.

#include <cstdio>
#include <plumb/plumb.h>

using namespace plumb;

std::shared_ptr<const Dataset> lines(int64_t count) {
  std::vector<float> pixels = random_normal({count, 12, 12}, 0.3).to_vector();
  std::vector<int64_t> labels(count);
  for (int64_t image = 0; image < count; ++image) {
    const int64_t line = default_random().below(12);
    labels[image] = image % 2;
    for (int64_t i = 0; i < 12; ++i) pixels[image * 144 + (image % 2 ? i * 12 + line : line * 12 + i)] += 1;
  }
  return tensor_dataset(Tensor::from({count, 1, 12, 12}, pixels), Tensor::from({count}, labels));
}

int main() {
  const Sequential model(Conv2d(1, 8, {.kernel = 3}), ReLU(), MaxPool2d(2), Flatten(), Linear(8 * 5 * 5, 2));
  const auto device = cpu_device();

  TrainingStep training(device, model, cross_entropy, Adam(model.parameters(), {.lr = 1e-2}));
  fit(training, *training_batches(lines(4000), 64, /*seed=*/1), {.epochs = 3});

  EvaluationStep scoring(device, model, cross_entropy);
  const double accuracy = *evaluate(scoring, *evaluation_batches(lines(1000), 500)).accuracy;
  std::printf("accuracy on new images: %.3f\n", accuracy);
  return accuracy > 0.95 ? 0 : 1;
}
