#pragma once

#include <array>

#include "cuda/double/cudnn_descriptor.h"

namespace plumb::test::gpu {

/// The attributes of one of the three operations. Each writes one of x, w and y, or its gradient.
struct Direction {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Name settings, alpha, beta, x, w, y;
};

inline constexpr std::array directions{
    Direction{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    Direction{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
    Direction{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};

struct Image {
  /// Refuses a descriptor that is incomplete or not of rank 4.
  explicit Image(const Descriptor& tensor);
  /// From the first value to the last.
  size_t bytes() const;

  int64_t id, alignment;
  DType type;
  bool is_virtual;
  /// Whether its pointer is to one float on the host.
  bool is_by_value;
  /// In the order N, C, H, W.
  std::vector<int64_t> sizes, strides;
};

class Convolution {
 public:
  /// Takes an operation graph: one convolution, which may be followed by a bias and a ReLU. Refuses one whose
  /// parts are missing or do not fit each other.
  explicit Convolution(const Descriptor& graph);

  /// x, w, y and any bias.
  const std::vector<Image>& images() const { return images_; }
  /// `round_input` is applied to what is read, and each result is multiplied by `error`.
  void run(const std::vector<void*>& data, double (*round_input)(double), double error, bool keeps_nan) const;

 private:
  void add_bias_and_relu(const Descriptor& add, const Descriptor& relu);
  void accumulate(std::array<std::vector<double>, 3>& values) const;

  /// The image that is written, which is also the place of the operation in `directions`.
  size_t result_;
  std::vector<Image> images_;
  std::vector<int64_t> steps_, dilations_, padding_;
  /// No attribute gives it: it is the ratio of the channels of x to those of w.
  int64_t groups_;
  bool flips_;
  float alpha_, beta_;
};

}  // namespace plumb::test::gpu
