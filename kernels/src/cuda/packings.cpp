#include "cuda/packings.h"

namespace plumb::cuda {

std::vector<Packing> packings_for(const std::vector<Value>& streamed, const std::function<bool(int)>& fits) {
  const DType type = streamed.front().dtype;
  const auto has_type = [&](const Value& value) { return !value.present() || value.dtype == type; };
  std::vector<Packing> packings;
  if (is_floating(type) && std::ranges::all_of(streamed, has_type) && fits(Packing::of(type).width))
    packings.push_back(Packing::of(type));
  packings.push_back({fits(4) ? 4 : 1});
  return packings;
}

std::vector<Packing> packings_for(const std::vector<Value>& streamed, int64_t run) {
  return packings_for(streamed, [=](int width) { return run % width == 0; });
}

std::vector<Value> streamed_by(const Node& node, size_t inputs) {
  std::vector<Value> values(node.inputs.begin(), node.inputs.begin() + inputs);
  values.push_back(node.outputs[0]);
  return values;
}

std::vector<Kernel> in_each(const std::vector<Packing>& packings,
                            const std::function<Kernel(Packing)>& make) {
  std::vector<Kernel> kernels;
  for (const Packing packing : packings) {
    Kernel& kernel = kernels.emplace_back(make(packing));
    if (packing.type != DType::none) kernel.name += ", 16 bytes";
  }
  return kernels;
}

bool has_packed_rows(const Value& matrices) {
  const int width = Packing::of(matrices.dtype).width;
  const int last = matrices.shape.rank() - 1;
  const Shape::Index strides = matrices.strides();
  for (int axis = 0; axis < last; ++axis) {
    if (matrices.shape[axis] > 1 && strides[axis] % width != 0) return false;
  }
  return matrices.shape[last] % width == 0 && strides[last] == 1 && matrices.offset() % width == 0;
}

size_t operand_bytes(const Node& node) {
  size_t bytes = 0;
  for (const Value& value : node.reads()) bytes += value.bytes();
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (node.inputs[input].present() && node.writes(input)) bytes += node.inputs[input].bytes();
  }
  for (const Value& output : node.outputs) bytes += output.unread ? 0 : output.bytes();
  return bytes;
}

}  // namespace plumb::cuda
