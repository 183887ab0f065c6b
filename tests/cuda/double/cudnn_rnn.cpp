#include <algorithm>

#include "cuda/double/double.h"
#include "cuda/double/frame.h"
#include "cuda/double/rnn.h"

// cuDNN's v8 RNN calls, for one layer in one direction.

struct cudnnTensorStruct {
  plumb::DType type = plumb::DType::none;
  std::vector<int> sizes{}, strides{};
};

struct cudnnRNNDataStruct {
  plumb::DType type = plumb::DType::none;
  cudnnRNNDataLayout_t layout{};
  int time = 0, width = 0;
  std::vector<int> lengths{};
};

struct cudnnRNNStruct {
  plumb::test::gpu::Rnn rnn{};
  cudnnRNNAlgo_t algorithm{};
  bool padded_io = false;
};

namespace plumb::test::gpu {
namespace {

constexpr int failed = CUDNN_STATUS_EXECUTION_FAILED;
constexpr size_t work_bytes = 1000;
constexpr size_t alignment = 16;

template <class T>
void create_legacy(T** descriptor) {
  *descriptor = new T;
}

template <class T>
void destroy_legacy(T* descriptor) {
  delete descriptor;
}

void set_tensor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank, const int* sizes,
                const int* strides) {
  require(tensor != nullptr && rank >= 3 && rank <= CUDNN_DIM_MAX, bad_param, "a tensor has 3 to 8 axes");
  require(*std::min_element(sizes, sizes + rank) > 0 && *std::min_element(strides, strides + rank) > 0,
          bad_param, "a size or a stride is not positive");
  *tensor = {type_of(type), {sizes, sizes + rank}, {strides, strides + rank}};
}

void set_rnn(cudnnRNNDescriptor_t descriptor, cudnnRNNAlgo_t algorithm, cudnnRNNMode_t cell,
             cudnnRNNBiasMode_t bias, cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
             cudnnDataType_t type, cudnnDataType_t precision, cudnnMathType_t math, int32_t features,
             int32_t hidden, int32_t projection, int32_t layers, cudnnDropoutDescriptor_t dropout,
             uint32_t flags) {
  require(descriptor != nullptr && features > 0 && hidden > 0 && projection > 0 && layers > 0, bad_param,
          "the descriptor is null, or a size is not positive");
  require((cell == CUDNN_LSTM || cell == CUDNN_GRU) && bias == CUDNN_RNN_DOUBLE_BIAS &&
              direction == CUDNN_UNIDIRECTIONAL && input == CUDNN_LINEAR_INPUT &&
              precision == CUDNN_DATA_FLOAT && projection == hidden && layers == 1 && dropout == nullptr &&
              algorithm != CUDNN_RNN_ALGO_PERSIST_DYNAMIC,
          not_supported, "the double lacks this kind of network");
  *descriptor = {{.is_lstm = cell == CUDNN_LSTM,
                  .type = type_of(type),
                  .tf32 = type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH,
                  .features = features,
                  .hidden = hidden,
                  // cuDNN promises no layout, so the double has two.
                  .gap = algorithm == CUDNN_RNN_ALGO_STANDARD ? 0 : 8,
                  .tanh_error = algorithm == CUDNN_RNN_ALGO_STANDARD ? 0 : machine().persistent_tanh_error},
                 algorithm,
                 (flags & CUDNN_RNN_PADDED_IO_ENABLED) != 0};
}

void set_data(cudnnRNNDataDescriptor_t data, cudnnDataType_t type, cudnnRNNDataLayout_t layout, int time,
              int rows, int width, const int* lengths, void* /*padding*/) {
  require(data != nullptr && lengths != nullptr && time > 0 && rows > 0 && width > 0, bad_param,
          "a pointer is null, or a size is not positive");
  require(time <= 65535, not_supported, "the sequence is too long");
  const auto [shortest, longest] = std::minmax_element(lengths, lengths + rows);
  require(*shortest >= 0 && *longest <= time, bad_param, "a length is out of range");
  require(
      layout != CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED ||
          (*shortest > 0 && lengths[0] == time && std::is_sorted(lengths, lengths + rows, std::greater{})),
      bad_param, "packed lengths fall from the maximum, and are not 0");
  *data = {type_of(type), layout, time, width, {lengths, lengths + rows}};
}

const Rnn& network_of(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor) {
  require(handle != nullptr && descriptor != nullptr && descriptor->rnn.hidden > 0, bad_param,
          "the handle is null, or the RNN descriptor is not set");
  return descriptor->rnn;
}

Rnn network_of(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, cudnnRNNDataDescriptor_t x) {
  Rnn rnn = network_of(handle, descriptor);
  require(x != nullptr && x->type == rnn.type && x->width == rnn.features, bad_param,
          "xDesc does not fit the network");
  require(x->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED || descriptor->padded_io, bad_param,
          "an unpacked layout needs CUDNN_RNN_PADDED_IO_ENABLED");
  require(x->layout != CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED && std::ranges::min(x->lengths) == x->time,
          not_supported, "the double has only time-major rows of full length");
  rnn.time = x->time;
  rnn.rows = std::ssize(x->lengths);
  return rnn;
}

void require_state(const Rnn& rnn, cudnnTensorDescriptor_t state) {
  const auto rows = static_cast<int>(rnn.rows);
  const auto hidden = static_cast<int>(rnn.hidden);
  require(state != nullptr && state->type == rnn.type && state->sizes == std::vector{1, rows, hidden} &&
              state->strides == std::vector{rows * hidden, hidden, 1},
          bad_param, "a state is not [layers, rows, hidden], fully packed");
}

/// The arguments that the three calls share.
struct Call {
  cudnnHandle_t handle;
  cudnnRNNDescriptor_t descriptor;
  const int32_t* device_lengths;
  cudnnRNNDataDescriptor_t x_type, y_type;
  cudnnTensorDescriptor_t h_type;
  /// x or dx, and the weight space or its gradient.
  const void *x, *y, *weights;
  size_t weights_size, work_size;
  void* work;

  /// A real GPU's limit on a persistent kernel is higher, and likewise differs from call to call.
  Rnn checked(int64_t largest_persistent) const {
    const Rnn rnn = network_of(handle, descriptor, x_type);
    require(y_type != nullptr && y_type->type == rnn.type && y_type->layout == x_type->layout &&
                y_type->time == x_type->time && y_type->lengths == x_type->lengths &&
                y_type->width == rnn.hidden,
            bad_param, "yDesc does not fit xDesc and the network");
    require_state(rnn, h_type);
    if (device_lengths != nullptr)
      require_on_device(device_lengths, rnn.rows * sizeof(int32_t), 4, bad_param, "devSeqLengths");
    require_on_device(x, rnn.bytes(rnn.tokens() * rnn.features), alignment, bad_param, "x or dx");
    require_on_device(y, rnn.bytes(rnn.tokens() * rnn.hidden), alignment, bad_param, "y");
    require(weights_size >= rnn.weight_bytes() && work_size >= work_bytes, bad_param, "a space is too small");
    require_on_device(weights, weights_size, alignment, bad_param, "the weight space");
    require_on_device(work, work_size, alignment, bad_param, "the workspace");
    require(descriptor->algorithm == CUDNN_RNN_ALGO_STANDARD || rnn.hidden <= largest_persistent,
            not_supported, "the weights do not fit on the chip");
    return rnn;
  }

  void run(const std::function<void()>& compute) const {
    submit(handle->stream, failed, [compute, address = work, size = work_size] {
      scribble(address, size);
      compute();
    });
  }
};

void require_reserve(const Rnn& rnn, const void* reserve, size_t size) {
  require(size >= rnn.reserve_bytes(), bad_param, "the reserve is too small");
  require_on_device(reserve, size, alignment, bad_param, "the reserve");
}

void require_optional_states(const Rnn& rnn, std::initializer_list<const void*> states) {
  for (const void* state : states) {
    if (state != nullptr)
      require_on_device(state, rnn.bytes(rnn.rows * rnn.hidden), alignment, bad_param,
                        "a state or its gradient");
  }
}

void get_weight_space_size(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, size_t* size) {
  *size = network_of(handle, descriptor).weight_bytes();
}

void get_temporary_sizes(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, cudnnForwardMode_t mode,
                         cudnnRNNDataDescriptor_t x, size_t* work, size_t* reserve) {
  const Rnn rnn = network_of(handle, descriptor, x);
  require(descriptor->algorithm != CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H || rnn.hidden <= 192, not_supported,
          "the hidden size is not small");
  *work = work_bytes;
  *reserve = mode == CUDNN_FWD_MODE_TRAINING ? rnn.reserve_bytes() : 0;
}

void get_weights(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, int32_t layer, size_t size,
                 const void* space, int32_t id, cudnnTensorDescriptor_t matrix_type, void** matrix,
                 cudnnTensorDescriptor_t bias_type, void** bias) {
  const Rnn& rnn = network_of(handle, descriptor);
  const auto base = reinterpret_cast<uintptr_t>(space);
  require(layer == 0 && id >= 0 && id < 2 * rnn.gates() && size >= rnn.weight_bytes() &&
              base % size_of(rnn.type) == 0,
          bad_param, "there is no such weight, or the weight space is too small or misaligned");
  const auto describe = [&](cudnnTensorDescriptor_t type, void** address, int64_t columns, int64_t offset) {
    const auto height = static_cast<int>(rnn.hidden);
    const auto width = static_cast<int>(columns);
    if (type != nullptr) *type = {rnn.type, {1, height, width}, {height * width, width, 1}};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the space need not exist
    if (address != nullptr) *address = reinterpret_cast<void*>(base + rnn.bytes(offset));
  };
  describe(matrix_type, matrix, rnn.columns(id), rnn.matrix_offset(id));
  describe(bias_type, bias, 1, rnn.bias_offset(id));
}

void forward(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, cudnnForwardMode_t mode,
             const int32_t* lengths, cudnnRNNDataDescriptor_t x_type, const void* x,
             cudnnRNNDataDescriptor_t y_type, void* y, cudnnTensorDescriptor_t h_type, const void* hx,
             void* hy, cudnnTensorDescriptor_t c_type, const void* cx, void* cy, size_t weights_size,
             const void* weights, size_t work_size, void* work, size_t reserve_size, void* reserve) {
  const Call call{handle, descriptor, lengths, x_type,       y_type,    h_type,
                  x,      y,          weights, weights_size, work_size, work};
  const Rnn rnn = call.checked(/*largest_persistent=*/32);
  if (rnn.is_lstm) require_state(rnn, c_type);
  require_optional_states(rnn, {hx, hy, cx, cy});
  const bool training = mode == CUDNN_FWD_MODE_TRAINING;
  if (training) require_reserve(rnn, reserve, reserve_size);
  call.run([=] { rnn.forward(weights, x, {hx, cx}, y, {hy, cy}, training ? reserve : nullptr); });
}

void backward_data(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, const int32_t* lengths,
                   cudnnRNNDataDescriptor_t y_type, const void* y, const void* dy,
                   cudnnRNNDataDescriptor_t x_type, void* dx, cudnnTensorDescriptor_t h_type, const void* hx,
                   const void* dhy, void* dhx, cudnnTensorDescriptor_t c_type, const void* cx,
                   const void* dcy, void* dcx, size_t weights_size, const void* weights, size_t work_size,
                   void* work, size_t reserve_size, void* reserve) {
  const Call call{handle, descriptor, lengths, x_type,       y_type,    h_type,
                  dx,     y,          weights, weights_size, work_size, work};
  const Rnn rnn = call.checked(/*largest_persistent=*/15);
  if (rnn.is_lstm) require_state(rnn, c_type);
  require_optional_states(rnn, {hx, dhy, dhx, cx, dcy, dcx});
  require_on_device(dy, rnn.bytes(rnn.tokens() * rnn.hidden), alignment, bad_param, "dy");
  require_reserve(rnn, reserve, reserve_size);
  call.run([=] { rnn.backward_data(weights, {hx, cx}, y, dy, {dhy, dcy}, dx, {dhx, dcx}, reserve); });
}

void backward_weights(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, cudnnWgradMode_t mode,
                      const int32_t* lengths, cudnnRNNDataDescriptor_t x_type, const void* x,
                      cudnnTensorDescriptor_t h_type, const void* hx, cudnnRNNDataDescriptor_t y_type,
                      const void* y, size_t weights_size, void* d_weights, size_t work_size, void* work,
                      size_t reserve_size, void* reserve) {
  const Call call{handle, descriptor, lengths,   x_type,       y_type,    h_type,
                  x,      y,          d_weights, weights_size, work_size, work};
  const Rnn rnn = call.checked(/*largest_persistent=*/15);
  require(mode == CUDNN_WGRAD_MODE_ADD, not_supported, "addGrad == CUDNN_WGRAD_MODE_SET");
  require_optional_states(rnn, {hx});
  require_reserve(rnn, reserve, reserve_size);
  call.run([=] { rnn.backward_weights(x, hx, y, d_weights, reserve); });
}

}  // namespace

void add_cudnn_rnn(cuda::Libraries& table) {
  implement<create_legacy<cudnnTensorStruct>>(table.cudnnCreateTensorDescriptor);
  implement<destroy_legacy<cudnnTensorStruct>>(table.cudnnDestroyTensorDescriptor);
  implement<set_tensor>(table.cudnnSetTensorNdDescriptor);
  implement<create_legacy<cudnnRNNStruct>>(table.cudnnCreateRNNDescriptor);
  implement<destroy_legacy<cudnnRNNStruct>>(table.cudnnDestroyRNNDescriptor);
  implement<set_rnn>(table.cudnnSetRNNDescriptor_v8);
  implement<create_legacy<cudnnRNNDataStruct>>(table.cudnnCreateRNNDataDescriptor);
  implement<destroy_legacy<cudnnRNNDataStruct>>(table.cudnnDestroyRNNDataDescriptor);
  implement<set_data>(table.cudnnSetRNNDataDescriptor);
  implement<get_weight_space_size>(table.cudnnGetRNNWeightSpaceSize);
  implement<get_temporary_sizes>(table.cudnnGetRNNTempSpaceSizes);
  implement<get_weights>(table.cudnnGetRNNWeightParams);
  implement<forward>(table.cudnnRNNForward);
  implement<backward_data>(table.cudnnRNNBackwardData_v8);
  implement<backward_weights>(table.cudnnRNNBackwardWeights_v8);
}

}  // namespace plumb::test::gpu
