// Fine-tunes a ResNet-18 from PyTorch to tell stripes from dots, and saves it in a form that PyTorch loads.
//
//     fine_tune pretrained.safetensors tuned.safetensors
//
// The first file is the model.safetensors of timm/resnet18.a1_in1k, or any other state_dict of torchvision's
// resnet18: safetensors.torch.save_file(model.state_dict(), "pretrained.safetensors").

#include <cmath>
#include <cstdio>
#include <plumb/models/build.h>
#include <plumb/models/workload_file.h>
#include <plumb/plumb.h>

using namespace plumb;

constexpr int64_t side = 64;

std::shared_ptr<const Dataset> textures(int64_t count) {
  const Tensor images = random_normal({count, 3, side, side}, 0.3);
  std::vector<float> pixels = images.to_vector();
  std::vector<int64_t> labels;
  float* pixel = pixels.data();
  for (int64_t image = 0; image < count; ++image) {
    labels.push_back(image % 2);
    const double across = default_random().uniform(0.3, 1);
    const double down = default_random().uniform(0.3, 1);
    for (int row = 0; row < 3 * side; ++row) {
      for (int column = 0; column < side; ++column) {
        const double x = across * column;
        const double y = down * (row % side);
        *pixel++ += static_cast<float>(image % 2 ? 2 * std::sin(x) * std::sin(y) : 1.4 * std::sin(x + y));
      }
    }
  }
  return tensor_dataset(Tensor::from(images.shape(), pixels), Tensor::from({count}, labels));
}

int main(int count, char** arguments) try {
  if (count != 3) throw InputError("usage: fine_tune PRETRAINED.safetensors TUNED.safetensors");

  Workload workload = load_workload("resnet18-imagenet");
  workload.input = {3, side, side};
  workload.layers.back() = {spec::Linear{.features = 2}, "fc"};
  Sequential model = build_model(workload, /*seed=*/1);
  model.load_state_dict(read_tensor_file(arguments[1]).tensors, {.except = {"fc"}});

  // The new head learns quickly, the last stage slowly, and the rest not at all.
  const AdamW optimizer({{.parameters = model.parameters("fc"), .weight_decay = 0},
                         {.parameters = model.parameters("layer4"), .lr_scale = 0.02}},
                        {.lr = 5e-3});
  const auto device = cpu_device();
  auto step = compile(device, [&](const Tensor& images, const Tensor& labels) {
    // Evaluation mode keeps the pretrained statistics of batch norm.
    Tensor loss = cross_entropy(model(images, Mode::eval), labels);
    optimizer.minimize(loss);
    return loss;
  });
  const auto batches = training_batches(textures(256), 16, /*seed=*/1);
  for (int64_t index = 0; index < batches->count(); ++index) {
    const Batch& batch = batches->get(/*epoch=*/0, index);
    std::printf("loss %.4f\n", step(batch.input, batch.target).item());
  }

  EvaluationStep scoring(device, model, cross_entropy);
  const double accuracy = *evaluate(scoring, *evaluation_batches(textures(64), 32)).accuracy;
  std::printf("accuracy on new images: %.3f\n", accuracy);
  write_tensor_file(arguments[2], {.tensors = model.state_dict()});
  return accuracy > 0.9 ? 0 : 1;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
