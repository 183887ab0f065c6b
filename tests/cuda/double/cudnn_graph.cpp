#include "cuda/double/cudnn_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

namespace plumb::test::gpu {
namespace {

using Index4 = std::array<int64_t, 4>;

template <class Visit>
void for_each_place(const std::vector<int64_t>& sizes, const Visit& visit) {
  Index4 at{};
  for (int64_t left = sizes[0] * sizes[1] * sizes[2] * sizes[3]; left > 0; --left) {
    visit(at);
    for (int axis = 3; axis >= 0 && ++at[axis] == sizes[axis]; --axis) at[axis] = 0;
  }
}

/// A tensor's values, where its strides put them.
struct Held {
  explicit Held(const Image& of, double first = 0)
      : image(of), values(of.bytes() / size_of(of.type), first) {}

  int64_t offset(const Index4& at) const {
    return std::inner_product(at.begin(), at.end(), image.strides.begin(), 0L);
  }
  /// From a place among sizes that are multiples of its own, so that neighbours there share a value here.
  double& operator()(Index4 at, const std::vector<int64_t>& sizes) {
    for (int axis = 0; axis < 4; ++axis) {
      require(sizes[axis] % image.sizes[axis] == 0, bad_param, "a tensor does not broadcast");
      at[axis] /= sizes[axis] / image.sizes[axis];
    }
    return values[offset(at)];
  }

  Image image;
  std::vector<double> values;
};

/// Its operands, and then its result.
std::vector<Image> tensors_of(const Descriptor& operation) {
  std::vector<Image> tensors;
  for (const Descriptor::Name name :
       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC, CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
        CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
        CUDNN_ATTR_OPERATION_MATMUL_CDESC, CUDNN_ATTR_OPERATION_REDUCTION_XDESC,
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_RESHAPE_XDESC,
        CUDNN_ATTR_OPERATION_RESHAPE_YDESC}) {
    if (operation.has(name)) tensors.emplace_back(operation.part(name));
  }
  return tensors;
}

double pointwise_value(const Descriptor& settings, const std::array<double, 3>& x, const Index4& at) {
  switch (settings.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_ADD:
      return x[0] + x[1];
    case CUDNN_POINTWISE_SUB:
      return x[0] - x[1];
    case CUDNN_POINTWISE_MUL:
      return x[0] * x[1];
    case CUDNN_POINTWISE_DIV:
      return x[0] / x[1];
    case CUDNN_POINTWISE_EXP:
      return std::exp(x[0]);
    case CUDNN_POINTWISE_LOG:
      return std::log(x[0]);
    case CUDNN_POINTWISE_CMP_GE:
      return x[0] >= x[1] ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return x[2] != 0 ? x[0] : x[1];
    case CUDNN_POINTWISE_GEN_INDEX:
      return static_cast<double>(at.at(settings.value(CUDNN_ATTR_POINTWISE_AXIS)));
    default:
      throw Refusal{not_supported, "the double lacks this pointwise mode"};
  }
}

Held product_of(Held& a, Held& b, const Image& image) {
  const std::vector<int64_t>& sizes = image.sizes;
  const int64_t inner = a.image.sizes[3];
  require(a.image.sizes[2] == sizes[2] && b.image.sizes[2] == inner && b.image.sizes[3] == sizes[3] &&
              a.image.type == b.image.type,
          bad_param, "the factors do not fit");
  const std::vector<int64_t> of_a{sizes[0], sizes[1], sizes[2], inner},
      of_b{sizes[0], sizes[1], inner, sizes[3]};
  Held result(image);
  for_each_place(sizes, [&](const Index4& at) {
    const double* row = &a({at[0], at[1], at[2], 0}, of_a);
    const double* column = &b({at[0], at[1], 0, at[3]}, of_b);
    double& sum = result.values[result.offset(at)];
    for (int64_t k = 0; k < inner; ++k) sum += row[k * a.image.strides[3]] * column[k * b.image.strides[2]];
  });
  return result;
}

Held result_of(const Descriptor& operation, const std::vector<Held*>& operands, const Image& image) {
  if (operation.kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return product_of(*operands[0], *operands[1], image);
  Held& x = *operands[0];
  Held result(image);
  if (operation.kind == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    // It sees the same memory through other strides.
    require(x.values.size() == result.values.size(), bad_param, "a reshape changes the extent");
    result.values = x.values;
  } else if (operation.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    const bool adds =
        operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
            .value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
    std::ranges::fill(result.values, adds ? 0 : -HUGE_VAL);
    for_each_place(x.image.sizes, [&](const Index4& at) {
      double& so_far = result(at, x.image.sizes);
      so_far = adds ? so_far + x.values[x.offset(at)] : std::max(so_far, x.values[x.offset(at)]);
    });
  } else {
    const Descriptor& settings = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    for_each_place(image.sizes, [&](const Index4& at) {
      std::array<double, 3> values{};
      for (size_t index = 0; index < operands.size(); ++index)
        values[index] = (*operands[index])(at, image.sizes);
      result.values[result.offset(at)] = pointwise_value(settings, values, at);
    });
  }
  return result;
}

}  // namespace

bool GeneralGraph::takes(const Descriptor& graph) {
  return std::ranges::any_of(graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors, [](const auto& operation) {
    return operation->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
  });
}

GeneralGraph::GeneralGraph(const Descriptor& graph)
    : operations_(graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors) {
  std::set<int64_t> known;
  for (const auto& operation : operations_) {
    const std::vector<Image> tensors = tensors_of(*operation);
    for (const Image& image : tensors) {
      const bool is_new = known.insert(image.id).second;
      require(&image == &tensors.back() ? is_new : !(is_new && image.is_virtual), bad_param,
              "a tensor is made twice, or read before it is made");
      if (is_new && !image.is_virtual) images_.push_back(image);
    }
  }
}

void GeneralGraph::run(const std::vector<void*>& data) const {
  const auto address_of = [&](const Image& image) {
    return data[std::ranges::find(images_, image.id, &Image::id) - images_.begin()];
  };
  std::map<int64_t, Held> held;
  for (const auto& operation : operations_) {
    const std::vector<Image> tensors = tensors_of(*operation);
    std::vector<Held*> operands;
    for (const Image& image : std::span(tensors).first(tensors.size() - 1)) {
      const auto [entry, is_new] = held.try_emplace(image.id, image);
      Held& operand = *operands.emplace_back(&entry->second);
      if (!is_new) continue;
      for_each_place(image.sizes, [&](const Index4& at) {
        operand.values[operand.offset(at)] = read(address_of(image), image.type, operand.offset(at));
      });
    }
    const Image& image = tensors.back();
    Held& result = held.emplace(image.id, result_of(*operation, operands, image)).first->second;
    for (double& value : result.values) value = rounded_to(image.type, value);
    if (image.is_virtual) continue;
    for_each_place(image.sizes, [&](const Index4& at) {
      write(address_of(image), image.type, result.offset(at), result.values[result.offset(at)]);
    });
  }
}

}  // namespace plumb::test::gpu
