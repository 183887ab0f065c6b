#include "cuda/code/cells.cuh"
#include "cuda/code/persistent.h"

namespace plumb::cuda {
namespace {

/// The recurrent weights, spread over a block. Thread (gate, unit) holds that unit's row of the gate's square
/// matrix or, for the gradient, its column.
template <DType type>
class ResidentWeights {
 public:
  __device__ ResidentWeights(const Cells& cells, void* weight_hh, bool transposed)
      : layout_(cells.gates(), static_cast<int>(cells.hidden), width),
        shared_(static_cast<Bits*>(dynamic_shared_memory())),
        vectors_(reinterpret_cast<float*>(shared_ + layout_.packs_in_shared() * blockDim.x)),
        products_(vectors_ + layout_.gates * layout_.padded()) {
    const Buffer weights{weight_hh, type};
    const int hidden = layout_.hidden;
    // Threads past the last gate are there only to fill a warp, and repeat the last one's work.
    const int last = layout_.gates * hidden - 1;
    const int thread = static_cast<int>(threadIdx.x) < last ? static_cast<int>(threadIdx.x) : last;
    const int gate = thread / hidden;
    const int first = transposed ? gate * hidden * hidden + thread % hidden : thread * hidden;
    own_vector_ = vectors_ + (transposed ? gate * layout_.padded() : 0);
    const auto read = [&](int pack) {
      if (!transposed && hidden == layout_.padded())
        return bits_of(fetch<width>(weights, first + pack * width));
      return bits_of(narrow(weights, each<width>([&](int lane) {
                              const int k = pack * width + lane;
                              return k < hidden ? load(weights, first + (transposed ? k * hidden : k)) : 0.0F;
                            })));
    };
#pragma unroll
    for (int pack = 0; pack < OnChip::packs_in_registers; ++pack)
      held_[pack] = pack < layout_.packs ? read(pack) : Bits{};
    for (int pack = 0; pack < layout_.packs_in_shared(); ++pack)
      shared_[pack * blockDim.x + threadIdx.x] = read(OnChip::packs_in_registers + pack);
    for (auto i = static_cast<int>(threadIdx.x); i < layout_.gates * layout_.padded(); i += blockDim.x)
      vectors_[i] = 0;
    __syncthreads();
  }

  /// What a gate's matrix multiplies. Untransposed, all gates take the first.
  __device__ float& operand(int gate, int unit) const { return vectors_[gate * layout_.padded() + unit]; }
  __device__ float product(int gate, int unit) const { return products_[gate * layout_.hidden + unit]; }

  /// The whole block must call it. The barriers also keep a thread from writing the next operands, or
  /// products, while another reads these.
  __device__ void multiply() {
    __syncthreads();
    // Four sums, so that one addition need not wait for the last.
    Floats<4> sums{};
    const auto add = [&](const Bits& bits, int pack) {
      const Floats<width> weights =
          widen({nullptr, type}, each<width>([&](int word) { return bits[word % 4]; }));
      const Floats<width> operands = pack_at<float, width>(own_vector_, pack * width);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) sums[lane % 4] += weights[lane] * operands[lane];
    };
    // A test before each pack would keep its loads from starting ahead of the one before, so they go in
    // pairs.
#pragma unroll
    for (int pack = 0; pack < OnChip::packs_in_registers; pack += 2) {
      if (pack >= layout_.packs) break;
      add(held(pack), pack);
      add(held(pack + 1), pack + 1);
    }
#pragma unroll 2
    for (int pack = 0; pack < layout_.packs_in_shared(); ++pack)
      add(shared_[pack * blockDim.x + threadIdx.x], OnChip::packs_in_registers + pack);
    products_[threadIdx.x] = sum_of(sums);
    __syncthreads();
  }

 private:
  static constexpr int width = Packing::of(type).width;
  using Bits = Pack<uint32_t, 4>;

  __device__ static Bits bits_of(const Fetched<width>& fetched) {
    return each<4>([&](int word) { return fetched[word]; });
  }

  /// Hidden from the optimiser, which would widen 16-bit weights once for all steps, into twice the
  /// registers.
  __device__ const Bits& held(int pack) {
#pragma unroll
    for (int word = 0; word < 4; ++word) asm volatile("" : "+r"(held_[pack][word]));
    return held_[pack];
  }

  OnChip layout_;
  Bits held_[OnChip::packs_in_registers];
  Bits* shared_;
  float* vectors_;
  float* products_;
  float* own_vector_;
};

/// The first `hidden` threads each keep a unit's cell. What a step needs from memory is asked for before its
/// product, and so arrives while that is worked out.
template <DType type>
__device__ void advance_rows(const PersistentArguments<CellOperands>& args) {
  const Cells& cells = args.cells;
  ResidentWeights<type> weights(cells, args.weight_hh, /*transposed=*/false);
  const bool has_cell = threadIdx.x < cells.hidden;
  const int index = has_cell ? static_cast<int>(threadIdx.x) : 0;
  const Unit any(cells, 0, 0, index, 0);
  const Gates bias_ih = any.biases(fixed<type>(args.bias_ih));
  const Gates bias_hh = any.biases(fixed<type>(args.bias_hh));
  const Buffer sequence = fixed<type>(args.sequence);

  for (int64_t row = blockIdx.x; row < cells.sequences.rows; row += gridDim.x) {
    const int64_t length = length_of(cells.sequences, row);
    const int64_t item = row * cells.hidden + index;
    const CellStates initial = fixed<type>(args.initial);
    Kept kept{{}, load_or_zero(initial.c, item), load_or_zero(initial.h, item)};
    for (int64_t step = 0; step < length; ++step) {
      const Unit unit(cells, step, row, index, length);
      Gates from_input{};
      if (has_cell) {
        from_input = unit.reserved_gates();
        weights.operand(0, index) = kept.state;
      }
      weights.multiply();
      if (!has_cell) continue;
      Gates from_state = unit.of_gates([&](int gate) { return weights.product(gate, index); });
      from_input += bias_ih;
      from_state += bias_hh;
      kept = advance(cells.is_lstm, from_input, from_state, cells.is_lstm ? kept.inner : kept.state);
      unit.keep(kept);
      if (sequence.data != nullptr) store(sequence, unit.in_sequence(), kept.state);
    }
    if (!has_cell) continue;
    store_states(fixed<type>(args.last), item, kept.state, kept.inner);
    for (int64_t step = length; sequence.data != nullptr && step < cells.sequences.time; ++step)
      store(sequence, Unit(cells, step, row, index, length).in_sequence(), 0.0F);
  }
}

template <DType type>
__device__ void retreat_rows(const PersistentArguments<CellGradOperands>& args) {
  const Cells& cells = args.cells;
  const CellGradOperands at{cells,
                            fixed<type>(args.d_sequence),
                            fixed<type>(args.initial),
                            fixed<type>(args.d_last),
                            fixed<type>(args.d_initial),
                            args.bias_sums,
                            fixed<type>(args.d_from_input),
                            fixed<type>(args.d_from_state),
                            fixed<type>(args.states_before)};
  ResidentWeights<type> weights(cells, args.weight_hh, /*transposed=*/true);
  const bool has_cell = threadIdx.x < cells.hidden;
  const int index = has_cell ? static_cast<int>(threadIdx.x) : 0;
  // What reaches the unit's state from the step after it, or else from the end of its row.
  const auto d_state_of = [&](int64_t row, bool is_last) {
    if (is_last) return load_or_zero(at.d_last.h, row * cells.hidden + index);
    return sum_of(
        Unit(cells, 0, row, index, 0).of_gates([&](int gate) { return weights.product(gate, index); }));
  };

  for (int64_t row = blockIdx.x; row < cells.sequences.rows; row += gridDim.x) {
    const int64_t length = length_of(cells.sequences, row);
    BiasParts sums{};
    float carried = load_or_zero(at.d_last.c, row * cells.hidden + index);
    for (int64_t step = length - 1; step >= 0; --step) {
      const Unit unit(cells, step, row, index, length);
      const Recalled recalled = has_cell ? Recalled(at, unit) : Recalled{};
      if (!unit.place.is_last) weights.multiply();
      if (!has_cell) continue;
      const BiasParts parts = retreat(at, recalled, d_state_of(row, unit.place.is_last), carried);
      const Gates recurrent = recurrent_half(cells.is_lstm, parts);
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) {
        if (gate < cells.gates()) weights.operand(gate, index) = recurrent[gate];
      }
      sums += parts;
      store_gradients(at, unit, parts, recalled.state_before);
    }
    const bool multiplies = at.d_initial.h.data != nullptr && length > 0;
    if (multiplies) weights.multiply();
    if (!has_cell) continue;
    store_initial_gradients(at, row * cells.hidden + index, d_state_of(row, !multiplies), carried);
#pragma unroll
    for (int part = 0; part < bias_parts; ++part)
      at.bias_sums[(row * bias_parts + part) * cells.hidden + index] = sums[part];
    for (int64_t step = length; step < cells.sequences.time; ++step)
      store_gradients(at, Unit(cells, step, row, index, length), {}, 0);
  }
}

using Forward = PersistentArguments<CellOperands>;
using Gradient = PersistentArguments<CellGradOperands>;

}  // namespace

PLUMB_KERNEL(advance_f32_sequences, Forward, OnChip::most_threads) { advance_rows<DType::float32>(args); }
PLUMB_KERNEL(advance_f16_sequences, Forward, OnChip::most_threads) { advance_rows<DType::float16>(args); }
PLUMB_KERNEL(advance_bf16_sequences, Forward, OnChip::most_threads) { advance_rows<DType::bfloat16>(args); }
const Packings<Forward> advance_sequences{nullptr, nullptr, &advance_f32_sequences, &advance_f16_sequences,
                                          &advance_bf16_sequences};

PLUMB_KERNEL(retreat_f32_sequences, Gradient, OnChip::most_threads) { retreat_rows<DType::float32>(args); }
PLUMB_KERNEL(retreat_f16_sequences, Gradient, OnChip::most_threads) { retreat_rows<DType::float16>(args); }
PLUMB_KERNEL(retreat_bf16_sequences, Gradient, OnChip::most_threads) { retreat_rows<DType::bfloat16>(args); }
const Packings<Gradient> retreat_sequences{nullptr, nullptr, &retreat_f32_sequences, &retreat_f16_sequences,
                                           &retreat_bf16_sequences};

}  // namespace plumb::cuda
