#include "cuda/double/cudnn_convolution.h"

#include <algorithm>
#include <numeric>

namespace plumb::test::gpu {
namespace {

/// Calls visit(place, offset) for each value, with places counted in the order N, H, W, C.
template <class Visit>
void for_each_value(const Image& image, Visit visit) {
  const std::vector<int64_t>& strides = image.strides;
  int64_t place = 0;
  for (int64_t n = 0; n < image.sizes[0]; ++n) {
    for (int64_t h = 0; h < image.sizes[2]; ++h) {
      for (int64_t w = 0; w < image.sizes[3]; ++w) {
        for (int64_t c = 0; c < image.sizes[1]; ++c)
          visit(place++, n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3]);
      }
    }
  }
}

bool is_set(const Descriptor& tensor, Descriptor::Name flag) {
  return tensor.has(flag) && tensor.at(flag).bytes[0] != 0;
}

/// Virtual indices and truths are held as float32.
DType held_type_of(const Descriptor& tensor) {
  const auto type = tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  const bool is_exact = type == CUDNN_DATA_INT32 || type == CUDNN_DATA_BOOLEAN;
  return is_exact && is_set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL) ? DType::float32 : type_of(type);
}

}  // namespace

Image::Image(const Descriptor& tensor)
    : id(tensor.value(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(tensor.value(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      type(held_type_of(tensor)),
      is_virtual(is_set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
      is_by_value(is_set(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)),
      sizes(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(tensor.list(CUDNN_ATTR_TENSOR_STRIDES)) {
  require(sizes.size() == 4 && strides.size() == 4, bad_param, "a tensor is not of rank 4");
  require(std::ranges::min(sizes) > 0 && std::ranges::min(strides) > 0, bad_param,
          "a size or stride is under 1");
  require(alignment > 0 && alignment % size_of(type) == 0, bad_param, "the alignment does not suit the type");
}

size_t Image::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  return (last + 1) * size_of(type);
}

Convolution::Convolution(const Descriptor& graph) {
  const auto& operations = graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors;
  const Descriptor& operation = *operations[0];
  result_ = std::ranges::find(directions, operation.kind, &Direction::kind) - directions.begin();
  require(result_ < directions.size(), CUDNN_STATUS_NOT_SUPPORTED, "the double has only convolutions");
  const Direction& names = directions[result_];
  for (const Descriptor::Name name : {names.x, names.w, names.y}) images_.emplace_back(operation.part(name));
  alpha_ = operation.value<float>(names.alpha);
  beta_ = operation.value<float>(names.beta);

  const Descriptor& settings = operation.part(names.settings);
  steps_ = settings.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  dilations_ = settings.list(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  padding_ = settings.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const std::vector<int64_t> after = settings.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  flips_ = settings.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  require(settings.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "the compute type is not float32");
  require(settings.value(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 && steps_.size() == 2 &&
              dilations_.size() == 2 && padding_.size() == 2 && after.size() == 2,
          bad_param, "the convolution does not have two spatial dimensions");

  const Image &x = images_[0], &w = images_[1], &y = images_[2];
  require(x.id != w.id && x.id != y.id && w.id != y.id, bad_param, "two tensors have one id");
  groups_ = x.sizes[1] / w.sizes[1];
  require(x.sizes[0] == y.sizes[0] && x.sizes[1] % w.sizes[1] == 0 && y.sizes[1] == w.sizes[0] &&
              w.sizes[0] % groups_ == 0,
          bad_param, "the batch sizes or the channels do not fit");
  for (int axis = 0; axis < 2; ++axis) {
    require(steps_[axis] > 0 && dilations_[axis] > 0 && padding_[axis] >= 0 && after[axis] >= 0, bad_param,
            "a stride, dilation or padding is out of range");
    const int64_t slack =
        x.sizes[axis + 2] + padding_[axis] + after[axis] - ((w.sizes[axis + 2] - 1) * dilations_[axis] + 1);
    require(slack >= 0 && y.sizes[axis + 2] == slack / steps_[axis] + 1, bad_param,
            "the output has the wrong size");
  }
  if (operations.size() > 1) add_bias_and_relu(*operations[1], *operations.back());
  require(std::ranges::none_of(images_, &Image::is_virtual), bad_param,
          "an operand or the result is virtual");
}

void Convolution::add_bias_and_relu(const Descriptor& add, const Descriptor& relu) {
  const auto follow = [&](const Descriptor& operation, cudnnPointwiseMode_t mode) {
    const Descriptor& settings = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    require(result_ == 2 && settings.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE) == mode,
            CUDNN_STATUS_NOT_SUPPORTED, "the double lacks this chain");
    const Image x(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const Image y(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
    require(x.is_virtual && x.id == images_[2].id && y.id != x.id && y.sizes == x.sizes, bad_param,
            "an operation does not take the last one's virtual result");
    images_[2] = y;
  };
  follow(add, CUDNN_POINTWISE_ADD);
  follow(relu, CUDNN_POINTWISE_RELU_FWD);
  const Image& bias = images_.emplace_back(add.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
  require(bias.sizes == std::vector<int64_t>{1, images_[2].sizes[1], 1, 1}, bad_param,
          "the bias is not one of channels");
}

void Convolution::accumulate(std::array<std::vector<double>, 3>& values) const {
  const int64_t channels = images_[1].sizes[1], height = images_[0].sizes[2], width = images_[0].sizes[3];
  const int64_t filters = images_[1].sizes[0], rows = images_[1].sizes[2], columns = images_[1].sizes[3];
  const int64_t out_height = images_[2].sizes[2], out_width = images_[2].sizes[3];
  for (int64_t pixel = 0; pixel < images_[2].sizes[0] * out_height * out_width; ++pixel) {
    const int64_t n = pixel / out_width / out_height, p = pixel / out_width % out_height,
                  q = pixel % out_width;
    for (int64_t tap = 0; tap < rows * columns; ++tap) {
      const int64_t row = p * steps_[0] - padding_[0] + tap / columns * dilations_[0];
      const int64_t column = q * steps_[1] - padding_[1] + tap % columns * dilations_[1];
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      double* point = &values[0][((n * height + row) * width + column) * groups_ * channels];
      for (int64_t k = 0; k < filters; ++k) {
        double* x = groups_ == 1 ? point : point + k / (filters / groups_) * channels;
        double* w = &values[1][(k * rows * columns + (flips_ ? rows * columns - 1 - tap : tap)) * channels];
        double& y = values[2][pixel * filters + k];
        if (result_ == 2) {
          y += std::transform_reduce(x, x + channels, w, 0.0);
          continue;
        }
        double* sums = result_ == 0 ? x : w;
        const double* factors = result_ == 0 ? w : x;
        const double gradient = y;
        for (int64_t c = 0; c < channels; ++c) sums[c] += gradient * factors[c];
      }
    }
  }
}

void Convolution::run(const std::vector<void*>& data, double (*round_input)(double), double error,
                      bool keeps_nan) const {
  std::array<std::vector<double>, 3> values;
  for (size_t index = 0; index < values.size(); ++index) {
    const Image& image = images_[index];
    values[index].resize(image.sizes[0] * image.sizes[1] * image.sizes[2] * image.sizes[3]);
    if (index == result_) continue;
    for_each_value(image, [&](int64_t place, int64_t offset) {
      values[index][place] = round_input(read(data[index], image.type, offset));
    });
  }
  accumulate(values);
  const DType type = images_[result_].type;
  for_each_value(images_[result_], [&](int64_t place, int64_t offset) {
    const double before = beta_ == 0 ? 0 : beta_ * read(data[result_], type, offset);
    double value = alpha_ * error * values[result_][place] + before;
    if (images_.size() > 3) {
      value += read(data[3], images_[3].type, place % images_[3].sizes[1] * images_[3].strides[1]);
      value = keeps_nan && std::isnan(value) ? value : std::fmax(value, 0);
    }
    write(data[result_], type, offset, value);
  });
}

}  // namespace plumb::test::gpu
