// Makes the calls that tests/parity/calling.py asks for, each with its gradients in one compiled step.
//
//     plumb-calls FOLDER
//
// Reads calls.json and given.safetensors there. Writes results.safetensors, with each call's tensors under
// its id, or its error in the metadata.

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "functions.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/tensor_file.h"
#include "plumb/kernels/devices.h"

#ifdef PLUMB_ON_DOUBLE
#include "cuda/double/double.h"
#endif

namespace plumb::test {
namespace {

using Names = std::vector<std::string>;

std::shared_ptr<Device> make_device(const std::string& name) {
  if (name == "reference") return reference_device();
  const Kernels kernels = name.ends_with("tuned") ? Kernels::tuned : Kernels::library;
  if (name.starts_with("cuda")) return cuda_device({.kernels = kernels});
  return cpu_device({.kernels = kernels, .threads = 2});
}

Tensor with_axes_reversed(const Tensor& x) {
  std::vector<int> axes;
  for (int axis = x.shape().rank() - 1; axis >= 0; --axis) axes.push_back(axis);
  return permute(x, axes);
}

/// The results, then the gradients of the sum of each result times its weights.
Tensors results_and_gradients(const nlohmann::json& call, const TensorMap& tensors) {
  graph::Frame frame{.find = [&](const std::string& name) { return tensors.at(name); }};
  const auto function = call.at("function").get<std::string>();
  Tensors all = functions().at(function)({Json::parse(call.at("arguments").dump()), frame});
  Tensor loss;
  for (size_t i = 0; i < all.size(); ++i) {
    const auto weights = tensors.find("weights" + std::to_string(i));
    if (weights == tensors.end()) continue;
    const Tensor term = sum(all[i] * weights->second);
    loss = loss.defined() ? loss + term : term;
  }
  Tensors sources;
  for (const std::string& name : call.at("sources").get<Names>()) sources.push_back(tensors.at(name));
  if (sources.empty()) return all;
  for (const Tensor& gradient : gradients(loss, sources)) all.push_back(gradient);
  return all;
}

/// What results_and_gradients() gives, then the state as the step left it.
Tensors make_call(const nlohmann::json& call, const TensorMap& given, const std::shared_ptr<Device>& device) {
  const auto fetch = [&](const std::string& name) {
    const Tensor& x = given.at(call.at("sample").get<std::string>() + "." + name);
    return call.at("device") == "reference" && is_floating(x.dtype()) ? x.to(DType::float64) : x.clone();
  };
  const auto input_names = call.at("inputs").get<Names>();
  const auto state_names = call.at("state").get<Names>();
  Tensors inputs;
  for (const std::string& name : input_names) inputs.push_back(fetch(name));
  TensorMap state;
  for (const std::string& name : state_names) state[name] = fetch(name);

  Step step(device, [&](const Tensors& traced) {
    TensorMap tensors = state;
    for (size_t i = 0; i < traced.size(); ++i)
      tensors[input_names[i]] = call.at("viewed") ? with_axes_reversed(traced[i]) : traced[i];
    return results_and_gradients(call, tensors);
  });
  Tensors all;
  for (const Tensor& result : step.run(inputs)) all.push_back(result.clone());
  for (const std::string& name : state_names) all.push_back(state[name].clone());
  return all;
}

void make_calls(const std::filesystem::path& folder) {
  const TensorMap given = read_tensor_file(folder / "given.safetensors").tensors;
  std::map<std::string, std::shared_ptr<Device>> devices;
  TensorFile results;
  for (const nlohmann::json& call : nlohmann::json::parse(std::ifstream(folder / "calls.json"))) {
    const std::string id = call.at("id");
    // If a call crashes, this is the last line.
    std::cerr << id << '\n';
    std::shared_ptr<Device>& device = devices[call.at("device")];
    if (!device) device = make_device(call.at("device"));
    try {
      int place = 0;
      for (const Tensor& result : make_call(call, given, device))
        results.tensors[id + "." + std::to_string(place++)] = result;
    } catch (const Error& error) {
      results.metadata[id] = error.what();
    }
  }
  write_tensor_file(folder / "results.safetensors", results);
}

}  // namespace
}  // namespace plumb::test

int main(int count, char** arguments) try {
  if (count != 2) throw plumb::InputError("usage: plumb-calls FOLDER");
#ifdef PLUMB_ON_DOUBLE
  // It would imitate an error of cuDNN's that is larger than the bounds here.
  plumb::test::gpu::machine().persistent_tanh_error = 0;
#endif
  plumb::test::make_calls(arguments[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
