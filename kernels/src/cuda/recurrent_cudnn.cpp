#include <optional>

#include "cuda/recurrent_descriptors.h"
#include "cuda/workspace.h"

namespace plumb::cuda {
namespace {

using enum ops::Recurrence::Input;

/// One node through one of cuDNN's algorithms. All that cuDNN works on is in the workspace, by step, which
/// also serves for a layer in reverse.
class CudnnPass {
 public:
  /// Throws Error if cuDNN refuses the layer.
  CudnnPass(const RecurrentLayer& layer, const Node& node, cudnnRNNAlgo_t algorithm)
      : layer_(layer),
        outputs_(node.outputs),
        is_gradient_(node.op.is<ops::RecurrentGrad>()),
        described_(layer, algorithm) {
    check(libraries().cudnnGetRNNWeightSpaceSize(cudnn(), described_.rnn.get(), &weight_bytes_));
    check(libraries().cudnnGetRNNTempSpaceSizes(cudnn(), described_.rnn.get(), mode(), described_.x.get(),
                                                &work_bytes_, &reserve_bytes_));
    pieces_ = weight_pieces(layer, described_.rnn.get(), weight_bytes_);

    const size_t x_bytes = layer.bytes(layer.tokens() * layer.features);
    weights_ = workspace_.add(weight_bytes_);
    work_ = workspace_.add(work_bytes_);
    x_ = workspace_.add(x_bytes);
    y_ = workspace_.add(y_bytes());
    if (!is_gradient_) return;
    reserve_ = workspace_.add(reserve_bytes_);
    d_weights_ = workspace_.add(weight_bytes_);
    dx_ = workspace_.add(x_bytes);
    dy_ = workspace_.add(y_bytes());
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }

  /// Stops at the first of cuDNN's calls that fails, and returns its status.
  cudnnStatus_t enqueue(const Operands& operands) const {
    // Whatever lies between the pieces must not be NaN.
    layer_.clear(weights_.at(operands), weight_bytes_);
    for (const WeightPiece& piece : pieces_) {
      copy(weights_.at<std::byte>(operands) + piece.in_space,
           operands.in<std::byte>(piece.weight) + piece.in_weight, piece.bytes);
    }
    layer_.reorder(order_by_step, operands, layer_.features, operands.inputs[x], x_.at(operands));
    return is_gradient_ ? differentiate(operands) : infer(operands);
  }

 private:
  cudnnHandle_t cudnn() const { return layer_.context.cudnn; }
  cudnnForwardMode_t mode() const {
    return is_gradient_ ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
  }
  size_t y_bytes() const { return layer_.bytes(layer_.tokens() * layer_.hidden); }

  void copy(void* to, const void* from, size_t bytes) const {
    check(runtime().cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, layer_.context.stream));
  }

  cudnnStatus_t forward(const Operands& operands, void* last) const {
    return libraries().cudnnRNNForward(
        cudnn(), described_.rnn.get(), mode(), /*devSeqLengths=*/nullptr, described_.x.get(), x_.at(operands),
        described_.y.get(), y_.at(operands), described_.h.get(), /*hx=*/nullptr, /*hy=*/last,
        described_.c.get(), /*cx=*/nullptr, /*cy=*/nullptr, weight_bytes_, weights_.at(operands), work_bytes_,
        work_.at(operands), is_gradient_ ? reserve_bytes_ : 0,
        is_gradient_ ? reserve_.at(operands) : nullptr);
  }

  cudnnStatus_t infer(const Operands& operands) const {
    const cudnnStatus_t status = forward(operands, /*last=*/operands.outputs[1]);
    if (status == CUDNN_STATUS_SUCCESS && !outputs_[0].unread)
      layer_.reorder(order_by_row, operands, layer_.hidden, operands.outputs[0], y_.at(operands));
    return status;
  }

  cudnnStatus_t differentiate(const Operands& operands) const {
    // cuDNN takes no null for dy.
    if (operands.inputs[d_sequence] != nullptr) {
      layer_.reorder(order_by_step, operands, layer_.hidden, operands.inputs[d_sequence], dy_.at(operands));
    } else {
      layer_.clear(dy_.at(operands), y_bytes());
    }
    // Adding is the only mode that cuDNN has for the weights' gradients.
    layer_.clear(d_weights_.at(operands), weight_bytes_);

    cudnnStatus_t status = forward(operands, /*last=*/nullptr);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    // The weights' gradients need what this leaves in the reserve, even if nothing reads dx.
    status = libraries().cudnnRNNBackwardData_v8(
        cudnn(), described_.rnn.get(), /*devSeqLengths=*/nullptr, described_.y.get(), y_.at(operands),
        dy_.at(operands), described_.x.get(), dx_.at(operands), described_.h.get(), /*hx=*/nullptr,
        /*dhy=*/operands.inputs[d_last], /*dhx=*/nullptr, described_.c.get(), /*cx=*/nullptr, /*dcy=*/nullptr,
        /*dcx=*/nullptr, weight_bytes_, weights_.at(operands), work_bytes_, work_.at(operands),
        reserve_bytes_, reserve_.at(operands));
    if (status != CUDNN_STATUS_SUCCESS) return status;
    status = libraries().cudnnRNNBackwardWeights_v8(
        cudnn(), described_.rnn.get(), CUDNN_WGRAD_MODE_ADD, /*devSeqLengths=*/nullptr, described_.x.get(),
        x_.at(operands), described_.h.get(), /*hx=*/nullptr, described_.y.get(), y_.at(operands),
        weight_bytes_, d_weights_.at(operands), work_bytes_, work_.at(operands), reserve_bytes_,
        reserve_.at(operands));
    if (status != CUDNN_STATUS_SUCCESS) return status;

    if (!outputs_[x].unread)
      layer_.reorder(order_by_row, operands, layer_.features, operands.outputs[x], dx_.at(operands));
    for (const WeightPiece& piece : pieces_) {
      if (outputs_[piece.weight].unread) continue;
      copy(operands.out<std::byte>(piece.weight) + piece.in_weight,
           d_weights_.at<std::byte>(operands) + piece.in_space, piece.bytes);
    }
    return status;
  }

  RecurrentLayer layer_;
  std::vector<Value> outputs_;
  bool is_gradient_;
  RnnDescriptors described_;
  size_t weight_bytes_ = 0, work_bytes_ = 0, reserve_bytes_ = 0;
  std::vector<WeightPiece> pieces_;
  Workspace workspace_;
  Scratch weights_, work_, x_, y_, reserve_, d_weights_, dx_, dy_;
};

std::optional<CudnnPass> try_pass(const RecurrentLayer& layer, const Node& node, cudnnRNNAlgo_t algorithm) {
  try {
    return CudnnPass(layer, node, algorithm);
  } catch (const Error&) {
    // Which types and sizes it takes depends on its version and on the GPU, and ours take them all.
    return std::nullopt;
  }
}

/// cuDNN may refuse a persistent algorithm as late as its last call, and with any status. The standard one
/// then takes its place for good, which is settled in a step's first, eager run.
Kernel persistent_kernel(const char* name, const CudnnPass& persistent, const CudnnPass& standard) {
  return {name, std::max(persistent.workspace_bytes(), standard.workspace_bytes()),
          [=, refused = std::make_shared<bool>(false)](const Operands& operands) {
            if (!*refused) {
              if (persistent.enqueue(operands) == CUDNN_STATUS_SUCCESS) return;
              *refused = true;
              runtime().cudaGetLastError();
            }
            check(standard.enqueue(operands));
          }};
}

}  // namespace

std::vector<Kernel> cudnn_recurrent_kernels(const RecurrentLayer& layer, const Node& node) {
  const std::optional<CudnnPass> standard = try_pass(layer, node, CUDNN_RNN_ALGO_STANDARD);
  if (!standard) return {};
  std::vector<Kernel> kernels{
      {"cudnn_standard", standard->workspace_bytes(),
       [pass = *standard](const Operands& operands) { check(pass.enqueue(operands)); }}};
  for (const auto& [name, algorithm] : {std::pair{"cudnn_persistent", CUDNN_RNN_ALGO_PERSIST_STATIC},
                                        {"cudnn_persistent_small", CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H}}) {
    if (const std::optional<CudnnPass> pass = try_pass(layer, node, algorithm))
      kernels.push_back(persistent_kernel(name, *pass, *standard));
  }
  return kernels;
}

}  // namespace plumb::cuda
