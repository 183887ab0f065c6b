#include "plumb/core/files.h"
#include "plumb/core/tensor_file.h"
#include "plumb/models/imported.h"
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

void read_graph(std::string_view bytes) { ImportedModel::parse(bytes, "graph.json"); }

Seeds graph_seeds() {
  return {R"({"plumb_graph_version": 1, "rows": [2, 64], "inputs": [{"name": "x", "shape": [2, 6, 6]}],
    "target": {"name": "y", "shape": [6, 6], "limit": 4, "ignored": -1}, "tensors": [
    {"names": ["w", "tied"], "role": "parameter", "dtype": "float32", "shape": [4, 1, 3, 3]},
    {"names": ["g"], "role": "constant", "dtype": "float32", "shape": [4]},
    {"names": ["m"], "role": "buffer", "dtype": "float32", "shape": [4]}],
    "train": {"output": "%5", "loss": "%6", "nodes": [
    {"op": "pad", "args": ["$x", [1, 1, 1, 1], ["reflect", 0]], "results": ["%0"], "module": "a.b"},
    {"op": "conv2d", "args": ["%0", "w", null, [[1, 1], 0, 1, 2]], "results": ["%1"]},
    {"op": "batch_norm", "args": ["%1", "g", "g", "m", "m", [true, 0.1, 1e-5]], "results": ["%2"]},
    {"op": "assign", "args": ["m", "g"], "results": []},
    {"op": "max_pool2d", "args": ["%2", [2, null, 0, true]], "results": ["%3"]},
    {"op": "interpolate", "args": ["%3", [null, [2.0, 2.0], "bilinear", false]], "results": ["%4"]},
    {"op": "dropout", "args": ["%4", 0.1], "results": ["%5"]},
    {"op": "cross_entropy", "args": ["%5", "$y", ["g", -1, "mean", 0.1]], "results": ["%6"]}]},
    "eval": {"output": "%0", "loss": "%1", "nodes": [
    {"op": "roll", "args": ["$x", [1, -2], [2, 3]], "results": ["%0"]},
    {"op": "mean", "args": ["%0", [], false], "results": ["%1"]}]}})",
          R"({"plumb_graph_version": 1, "rows": [1, null], "target": null, "tensors": [],
    "inputs": [{"name": "a", "shape": [3], "limit": 4}, {"name": "b", "shape": [3, 4]}],
    "train": {"output": "%8", "loss": "%9", "nodes": [
    {"op": "one_hot", "args": ["$a", 4], "results": ["%0"]},
    {"op": "constant", "args": [[3, 3], "bool", 1], "results": ["%1"]},
    {"op": "tril", "args": ["%1"], "results": ["%2"]},
    {"op": "scaled_dot_product_attention", "args": ["%0", "$b", "$b", ["%2", false, null, 0.5, 0.1]],
     "results": ["%3"]},
    {"op": "split_with_sizes", "args": ["%3", [1, 3], -1], "results": ["%4", "%5"]},
    {"op": "concat", "args": [["%5", "%4"], 2], "results": ["%6"]},
    {"op": "clamp", "args": ["%6", {"number": "-inf"}, 2], "results": ["%7"]},
    {"op": "reshape", "args": ["%7", [{"rows": 1, "plus": 0}, -1]], "results": ["%8"]},
    {"op": "sum", "args": ["%8", [0, 1], false], "results": ["%9"]}]},
    "eval": {"output": "%0", "loss": "%1", "nodes": [
    {"op": "arange", "args": [{"rows": 1}, "float32"], "results": ["%0"]},
    {"op": "bernoulli", "args": [[], 0.5], "results": ["%1"]}]}})"};
}

void read_workload(std::string_view bytes) {
  static const std::filesystem::path scratch = put("graph.json", graph_seeds()[0]).parent_path();
  // A path must stay in that folder.
  if (bytes.find("graph") != std::string_view::npos && bytes.find_first_of("/\\") != std::string_view::npos)
    return;
  const std::string written = to_json(parse_workload(bytes, scratch / "model.json"));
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
    "loss": "mse", "optimizer": {"type": "adamw", "betas": [0.9, 0.99]}, "batch": 2})",
          R"({"graph": "graph.json", "random_ops": false, "freeze": ["tied"],
    "parameter_groups": [{"parameters": ["w"], "lr_scale": 0.5, "weight_decay": 0}]})"};
}

const Target safetensors("safetensors", read_safetensors, safetensors_seeds);
const Target graph_file("graph", read_graph, graph_seeds);
const Target workload("workload", read_workload, workload_seeds);

}  // namespace
}  // namespace plumb::fuzz
