#include "plumb/core/files.h"
#include "plumb/core/tensor_file.h"
#include "plumb/models/workload_file.h"
#include "target.h"

namespace plumb::fuzz {
namespace {

void read_safetensors(std::string_view bytes) { read_tensor_file(put("weights.safetensors", bytes)); }

Seeds safetensors_seeds() {
  const std::filesystem::path path = put("seed.safetensors", "");
  write_tensor_file(path, {.tensors = {{"filter", Tensor::zeros({2, 3, 1, 2})},
                                       {"half", Tensor::zeros({3}, DType::float16)},
                                       {"steps", Tensor::zeros({}, DType::int64)}},
                           .metadata = {{"key", "value"}}});
  return {read_file(path)};
}

void read_workload(std::string_view bytes) {
  const std::string written = to_json(parse_workload(bytes, "model.json"));
  try {
    expect(to_json(parse_workload(written, "model.json")) == written,
           "a written workload reads back the same");
  } catch (const InputError& error) {
    expect(false, std::string("a written workload is read, but: ") + error.what());
  }
}

Seeds workload_seeds() {
  return {R"({"name": "images", "input": [3, 8, 8], "layers": [
    {"type": "conv2d", "name": "stem", "channels": 6, "kernel": [3, 1], "stride": 1, "padding": [1, 0],
     "dilation": 1, "groups": 3, "bias": false},
    {"type": "residual", "body": [{"type": "batch_norm", "eps": 1e-5}, {"type": "relu"}], "shortcut": []},
    {"type": "concat", "branches": [[{"type": "max_pool2d", "kernel": 2}], [{"type": "avg_pool2d", "kernel": 2}]]},
    {"type": "global_avg_pool"}, {"type": "flatten"}, {"type": "linear", "features": 10}],
    "loss": "cross_entropy", "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9}, "batch": 4,
    "resize": {"filter": "bicubic", "crop": 0.9}, "pixel_range": [0, 4095],
    "augment": {"resized_crop": {"scale": [0.5, 1]}, "crop": 1, "flip": true},
    "normalize": {"mean": [0.5], "std": [0.25]}})",
          R"({"input": [7], "layers": [{"type": "embedding", "vocabulary": 20, "features": 4},
    {"type": "lstm", "hidden": 3, "output": "sequence", "bidirectional": true}, {"type": "layer_norm"},
    {"type": "gru", "hidden": 2}, {"type": "dropout", "rate": 0.5}, {"type": "linear", "features": 1}],
    "loss": "mse", "optimizer": {"type": "adamw", "betas": [0.9, 0.99]}, "batch": 2})"};
}

const Target safetensors("safetensors", read_safetensors, safetensors_seeds);
const Target workload("workload", read_workload, workload_seeds);

}  // namespace
}  // namespace plumb::fuzz
