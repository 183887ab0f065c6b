#include <optional>
#include <utility>

#include "cuda/recurrent_descriptors.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

using enum ops::Recurrence::Input;

/// That of PTX's tanh.approx.f32, which cuDNN's persistent kernels use even in float32.
constexpr double approximate_tanh_error = 0x1p-11;

/// A layer through one of cuDNN's algorithms. All that cuDNN works on is in the workspace, by step, which
/// also serves for a layer in reverse. Each call stops at the first of cuDNN's that fails, and returns its
/// status.
class CudnnPass {
 public:
  /// Throws Error if cuDNN refuses the layer.
  CudnnPass(const RecurrentLayer& layer, cudnnRNNAlgo_t algorithm, bool training)
      : layer_(layer), training_(training), described_(layer, algorithm) {
    check(libraries().cudnnGetRNNWeightSpaceSize(cudnn(), described_.rnn.get(), &weight_bytes_));
    check(libraries().cudnnGetRNNTempSpaceSizes(cudnn(), described_.rnn.get(), mode(), described_.x.get(),
                                                &work_bytes_, &reserve_bytes_));
    pieces_ = weight_pieces(layer, described_.rnn.get(), weight_bytes_);

    // These come first, so that one copy moves them to the op's reserve and back.
    const size_t x_bytes = layer.bytes(layer.tokens() * layer.features);
    const size_t c_bytes = layer.has_c ? layer.bytes(layer.rows * layer.hidden) : 0;
    weights_ = workspace_.add(weight_bytes_);
    x_ = workspace_.add(x_bytes);
    y_ = workspace_.add(y_bytes());
    cx_ = workspace_.add(c_bytes);
    reserve_ = workspace_.add(training ? reserve_bytes_ : 0);
    kept_bytes_ = workspace_.bytes();
    work_ = workspace_.add(work_bytes_);
    c_result_ = workspace_.add(c_bytes);
    if (!training) return;
    dcy_ = workspace_.add(c_bytes);
    d_weights_ = workspace_.add(weight_bytes_);
    dx_ = workspace_.add(x_bytes);
    dy_ = workspace_.add(y_bytes());
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }
  /// What the forward pass leaves for the gradient.
  size_t kept_bytes() const { return kept_bytes_; }

  /// For a Recurrent node. In training it works in the op's reserve.
  cudnnStatus_t forward(const Node& node, const Operands& operands) const {
    Operands kept;
    kept.workspace = training_ ? operands.outputs[ops::Recurrent::private_output] : operands.workspace;
    const cudnnStatus_t status = run_forward(operands, kept, /*last=*/operands.outputs[1]);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    if (!node.outputs[0].unread)
      layer_.reorder(order_by_row, operands, layer_.hidden, operands.outputs[0], y_.at(kept));
    give_c(c_result_.at(operands), output_if_read(node, operands, ops::Recurrent::last_c));
    return status;
  }

  /// For a RecurrentGrad node whose reserve forward() made. cuDNN writes to that, so it gets a copy.
  cudnnStatus_t gradient(const Node& node, const Operands& operands) const {
    layer_.context.copy(operands.workspace, operands.inputs[reserve], kept_bytes_);
    return run_backward(node, operands);
  }

  /// For one whose reserve was made otherwise.
  cudnnStatus_t gradient_afresh(const Node& node, const Operands& operands) const {
    const cudnnStatus_t status = run_forward(operands, operands, /*last=*/nullptr);
    return status == CUDNN_STATUS_SUCCESS ? run_backward(node, operands) : status;
  }

 private:
  cudnnHandle_t cudnn() const { return layer_.context.cudnn; }
  cudnnForwardMode_t mode() const { return training_ ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE; }
  size_t y_bytes() const { return layer_.bytes(layer_.tokens() * layer_.hidden); }

  /// The op's cell states are float32, and cuDNN's have the layer's type. These do nothing for a null
  /// operand.
  void* take_c(void* operand, void* room) const {
    if (operand == nullptr) return nullptr;
    convert_state({operand, DType::float32}, {room, layer_.type});
    return room;
  }
  void give_c(void* room, const Buffer& result) const {
    if (result.data != nullptr) convert_state({room, layer_.type}, result);
  }
  /// A state is a sequence of one step, which lies alike in both orders.
  void convert_state(const Buffer& from, const Buffer& to) const {
    const Sequences one_step{.rows = layer_.rows, .time = 1, .reverse = false, .lengths = nullptr};
    layer_.context.launch_over(order_by_step, layer_.rows * layer_.hidden,
                               {one_step, layer_.hidden, from, to});
  }
  void* c_at(const Scratch<std::byte>& room, const Operands& operands) const {
    return layer_.has_c ? room.at(operands) : nullptr;
  }

  /// What is kept goes to the workspace of `kept`.
  cudnnStatus_t run_forward(const Operands& operands, const Operands& kept, void* last) const {
    // Whatever lies between the pieces must not be NaN.
    layer_.context.clear(weights_.at(kept), weight_bytes_);
    for (const WeightPiece& piece : pieces_) {
      layer_.context.copy(weights_.at(kept) + piece.in_space,
                          operands.in<std::byte>(piece.weight) + piece.in_weight, piece.bytes);
    }
    layer_.reorder(order_by_step, operands, layer_.features, operands.inputs[x], x_.at(kept));
    const void* cx = take_c(operands.inputs[initial_c], cx_.at(kept));
    return libraries().cudnnRNNForward(
        cudnn(), described_.rnn.get(), mode(), /*devSeqLengths=*/nullptr, described_.x.get(), x_.at(kept),
        described_.y.get(), y_.at(kept), described_.h.get(), /*hx=*/operands.inputs[initial_h], /*hy=*/last,
        described_.c.get(), cx, /*cy=*/c_at(c_result_, operands), weight_bytes_, weights_.at(kept),
        work_bytes_, work_.at(operands), training_ ? reserve_bytes_ : 0,
        training_ ? reserve_.at(kept) : nullptr);
  }

  cudnnStatus_t run_backward(const Node& node, const Operands& operands) const {
    // cuDNN takes no null for dy.
    if (operands.inputs[d_sequence] != nullptr) {
      layer_.reorder(order_by_step, operands, layer_.hidden, operands.inputs[d_sequence], dy_.at(operands));
    } else {
      layer_.context.clear(dy_.at(operands), y_bytes());
    }
    // Adding is the only mode that cuDNN has for the weights' gradients.
    layer_.context.clear(d_weights_.at(operands), weight_bytes_);
    const void* hx = operands.inputs[initial_h];
    const void* dcy = take_c(operands.inputs[d_last_c], dcy_.at(operands));

    // The weights' gradients need what this leaves in the reserve, even if nothing reads dx.
    cudnnStatus_t status = libraries().cudnnRNNBackwardData_v8(
        cudnn(), described_.rnn.get(), /*devSeqLengths=*/nullptr, described_.y.get(), y_.at(operands),
        dy_.at(operands), described_.x.get(), dx_.at(operands), described_.h.get(), hx,
        /*dhy=*/operands.inputs[d_last], /*dhx=*/output_if_read(node, operands, initial_h).data,
        described_.c.get(), c_at(cx_, operands), dcy,
        /*dcx=*/c_at(c_result_, operands), weight_bytes_, weights_.at(operands), work_bytes_,
        work_.at(operands), reserve_bytes_, reserve_.at(operands));
    if (status != CUDNN_STATUS_SUCCESS) return status;
    status = libraries().cudnnRNNBackwardWeights_v8(
        cudnn(), described_.rnn.get(), CUDNN_WGRAD_MODE_ADD, /*devSeqLengths=*/nullptr, described_.x.get(),
        x_.at(operands), described_.h.get(), hx, described_.y.get(), y_.at(operands), weight_bytes_,
        d_weights_.at(operands), work_bytes_, work_.at(operands), reserve_bytes_, reserve_.at(operands));
    if (status != CUDNN_STATUS_SUCCESS) return status;

    give_c(c_result_.at(operands), output_if_read(node, operands, initial_c));
    if (!node.outputs[x].unread)
      layer_.reorder(order_by_row, operands, layer_.features, operands.outputs[x], dx_.at(operands));
    for (const WeightPiece& piece : pieces_) {
      if (node.outputs[piece.weight].unread) continue;
      layer_.context.copy(operands.out<std::byte>(piece.weight) + piece.in_weight,
                          d_weights_.at(operands) + piece.in_space, piece.bytes);
    }
    return status;
  }

  RecurrentLayer layer_;
  bool training_;
  RnnDescriptors described_;
  size_t weight_bytes_ = 0, work_bytes_ = 0, reserve_bytes_ = 0, kept_bytes_ = 0;
  std::vector<WeightPiece> pieces_;
  Workspace workspace_;
  Scratch<std::byte> weights_, x_, y_, reserve_, work_, d_weights_, dx_, dy_;
  /// Empty unless the layer has a cell state. The last is cy going forward, and dcx going back.
  Scratch<std::byte> cx_, dcy_, c_result_;
};

struct NamedPass {
  const char* name;
  CudnnPass pass;
};

/// Those that cuDNN takes, with its standard algorithm first; or none.
std::vector<NamedPass> cudnn_passes(const RecurrentLayer& layer, const Node& node) {
  // A graph would freeze the lengths, which cuDNN reads on the host. And it cannot size anything without a
  // GPU.
  if (node.inputs[lengths].present() || layer.context.described != nullptr) return {};
  std::vector<NamedPass> passes;
  for (const auto& [name, algorithm] : {std::pair{"cudnn_standard", CUDNN_RNN_ALGO_STANDARD},
                                        {"cudnn_persistent", CUDNN_RNN_ALGO_PERSIST_STATIC},
                                        {"cudnn_persistent_small", CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H}}) {
    try {
      passes.push_back({name, CudnnPass(layer, algorithm, node.op.is<ops::RecurrentGrad>())});
    } catch (const Error&) {
      // Which types and sizes it takes depends on its version and on the GPU, and ours take them all.
      if (passes.empty()) break;
    }
  }
  return passes;
}

/// cuDNN may refuse a persistent algorithm as late as its last call, and with any status. The standard one
/// then takes its place for good, which is settled in a step's first, eager run.
Kernel cudnn_kernel(const Node& node, const NamedPass& own, const NamedPass& standard) {
  const auto refused = std::make_shared<bool>(false);
  const auto kernel = [=, is_standard = &own == &standard](const Node& of, auto call,
                                                           auto fallback) -> Kernel {
    const auto enqueue = [=](const Operands& operands) {
      if (is_standard) return check((own.pass.*call)(of, operands));
      if (!*refused && (own.pass.*call)(of, operands) == CUDNN_STATUS_SUCCESS) return;
      if (!std::exchange(*refused, true)) runtime().cudaGetLastError();
      check((standard.pass.*fallback)(of, operands));
    };
    return {.name = own.name,
            .workspace_bytes = std::max(own.pass.workspace_bytes(), standard.pass.workspace_bytes()),
            .enqueue = enqueue,
            .tanh_error = is_standard ? 0 : approximate_tanh_error};
  };
  const auto of_forward = [=](const Node& of) {
    return kernel(of, &CudnnPass::forward, &CudnnPass::forward);
  };
  if (!node.op.is<ops::RecurrentGrad>()) return of_forward(node);
  Kernel gradient = kernel(node, &CudnnPass::gradient, &CudnnPass::gradient_afresh);
  gradient.maker = of_forward;
  return gradient;
}

}  // namespace

std::vector<Kernel> cudnn_recurrent_kernels(const RecurrentLayer& layer, const Node& node) {
  const std::vector<NamedPass> passes = cudnn_passes(layer, node);
  std::vector<Kernel> kernels;
  kernels.reserve(passes.size());
  for (const NamedPass& pass : passes) kernels.push_back(cudnn_kernel(node, pass, passes.front()));
  return kernels;
}

size_t cudnn_reserve_bytes(const RecurrentLayer& layer, const Node& gradient) {
  size_t bytes = 0;
  for (const NamedPass& each : cudnn_passes(layer, gradient)) bytes = std::max(bytes, each.pass.kept_bytes());
  return bytes;
}

}  // namespace plumb::cuda
