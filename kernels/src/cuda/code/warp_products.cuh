#pragma once

#include "cuda/code/instructions.cuh"

// Products of matrices on tensor cores, in blocks of four warps that take 16 rows each.

namespace plumb::cuda {

constexpr int warp_rows = 16;
constexpr int warp_product_threads = 4 * warp_threads;

/// This warp's first among the block's.
__device__ inline int warp_row() { return static_cast<int>(threadIdx.x) / warp_threads * warp_rows; }
__device__ inline int lane_in_warp() { return static_cast<int>(threadIdx.x) % warp_threads; }

template <DType type>
using Stored = std::conditional_t<type == DType::float32, float, uint16_t>;

/// A matrix in global memory, whose rows start at multiples of 16 bytes and end at them too.
template <DType type>
struct Rows {
  Stored<type>* data;
  int64_t stride;
  int count, width;
};

/// One in shared memory. The spare 16 bytes spread a column over the banks.
template <DType type, int width>
struct SharedRows {
  static constexpr int pack = Packing::of(type).width;
  static constexpr int pitch = width + pack;

  /// At the start of the block's dynamic shared memory.
  __device__ static SharedRows first() { return {static_cast<Stored<type>*>(dynamic_shared_memory())}; }
  __device__ SharedRows from(int row) const { return {data + row * pitch}; }

  /// Zeros stand for what is past the edges. The whole block must call it.
  template <int count>
  __device__ void start_copying(const Rows<type>& source, int first) const {
    constexpr int packs = width / pack;
    const auto column = static_cast<int>(threadIdx.x % packs * pack);
#pragma unroll
    for (int top = 0; top < count; top += warp_product_threads / packs) {
      const int row = top + static_cast<int>(threadIdx.x / packs);
      const bool is_inside = first + row < source.count && column < source.width;
      start_copy(data + row * pitch + column,
                 source.data + (is_inside ? (first + row) * source.stride + column : 0), is_inside);
    }
  }

  Stored<type>* data;
};

/// A lane's share of a warp's [16, columns] in float32. It has values in two rows, which are 8 apart.
template <int columns>
struct WarpTile {
  static constexpr int places = columns / 2;

  /// Where the lane's first value is, and how far each place is from that.
  __device__ static int lane_row() { return lane_in_warp() / 4; }
  __device__ static int lane_column() { return lane_in_warp() % 4 * 2; }
  __device__ static int half(int place) { return place / 2 % 2; }
  __device__ static int down(int place) { return 8 * half(place); }
  __device__ static int across(int place) { return place / 4 * 8 + place % 2; }

  template <class Body>
  __device__ static void for_each(const Body& body) {
#pragma unroll
    for (int place = 0; place < places; ++place) body(place);
  }

  __device__ float& operator[](int place) { return parts[place / 4][place % 4]; }
  __device__ float operator[](int place) const { return parts[place / 4][place % 4]; }

  Floats<4> parts[columns / 8];
};

/// Over the lanes that share a row. The whole warp must call it.
template <class Combine>
__device__ inline float along_row(float value, const Combine& combine) {
  value = combine(value, __shfl_xor_sync(0xffffffff, value, 1));
  return combine(value, __shfl_xor_sync(0xffffffff, value, 2));
}

/// A float32 is the sum of two values in TF32, which has 13 bits fewer. This one is rounded to nearest: were
/// it cut short, as a tensor core does it, every product would come out too small.
__device__ inline uint32_t high_part(uint32_t bits) {
  // Half of TF32's last place is added, in a sum that is rounded towards zero and so cannot overflow.
  const auto power_of_two = std::bit_cast<float>(bits & 0xff800000);
  return std::bit_cast<uint32_t>(
             multiply_add_towards_zero(power_of_two, 0x1p-11F, std::bit_cast<float>(bits))) &
         0xffffe000;
}
__device__ inline uint32_t low_part(uint32_t bits) {
  return std::bit_cast<uint32_t>(std::bit_cast<float>(bits) - std::bit_cast<float>(high_part(bits)));
}

/// multiply_fragments() to the type's full precision, which for float32 takes three products.
template <DType type>
__device__ inline void add_product(Floats<4>& sums, const Fragments& a, uint32_t b_left, uint32_t b_right) {
  if constexpr (type == DType::float32) {
    const Fragments high = each<4>([&](int i) { return high_part(a[i]); });
    const Fragments low = each<4>([&](int i) { return low_part(a[i]); });
    multiply_fragments<type>(sums, low, high_part(b_left), high_part(b_right));
    multiply_fragments<type>(sums, high, low_part(b_left), low_part(b_right));
    multiply_fragments<type>(sums, high, high_part(b_left), high_part(b_right));
  } else {
    multiply_fragments<type>(sums, a, b_left, b_right);
  }
}

/// The products of 16 rows of `a` with `count` rows of `b`.
template <int count, DType type, int width>
__device__ inline WarpTile<count> multiply_rows(const SharedRows<type, width>& a,
                                                const SharedRows<type, width>& b) {
  constexpr int pack = SharedRows<type, width>::pack;
  const int lane = lane_in_warp();
  const Stored<type>* in_a = a.from(lane % 16).data + lane / 16 * pack;
  const Stored<type>* in_b = b.from(lane % 8 + lane / 16 * 8).data + lane / 8 % 2 * pack;
  WarpTile<count> products{};
#pragma unroll 4
  for (int k = 0; k < width; k += 2 * pack) {
    const Fragments left = load_fragments<false>(in_a + k);
#pragma unroll
    for (int row = 0; row < count; row += 16) {
      const Fragments right = load_fragments<false>(in_b + row * b.pitch + k);
      add_product<type>(products.parts[row / 8], left, right[0], right[1]);
      add_product<type>(products.parts[row / 8 + 1], left, right[2], right[3]);
    }
  }
  return products;
}

/// sums += weights times `count` rows, with the weights rounded to the type.
template <DType type, int count, int width>
__device__ inline void add_weighted_rows(WarpTile<width>& sums, const WarpTile<count>& weights,
                                         const SharedRows<type, width>& rows) {
  const uint16_t* own = rows.from(lane_in_warp() % 16).data + lane_in_warp() / 16 * 8;
#pragma unroll
  for (int row = 0; row < count; row += 16) {
    const Fragments left = each<4>([&](int quarter) {
      return narrow_pair(type, weights[row / 2 + 2 * quarter], weights[row / 2 + 2 * quarter + 1]);
    });
#pragma unroll
    for (int column = 0; column < width; column += 16) {
      const Fragments right = load_fragments<true>(own + row * rows.pitch + column);
      add_product<type>(sums.parts[column / 8], left, right[0], right[1]);
      add_product<type>(sums.parts[column / 8 + 1], left, right[2], right[3]);
    }
  }
}

/// A lane has the weights of two neighbouring rows, so it reads those rows, in place of the two that are four
/// apart. A tensor core rounds its sums towards zero, so only short ones are left to it.
template <int count, int width>
__device__ inline void add_weighted_rows(WarpTile<width>& sums, const WarpTile<count>& weights,
                                         const SharedRows<DType::float32, width>& rows) {
  const float* own = rows.from(weights.lane_column()).data + weights.lane_row();
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
#pragma unroll
  for (int column = 0; column < width; column += 8) {
    Floats<4> terms{};
#pragma unroll
    for (int row = 0; row < count; row += 8) {
      const Floats<4>& part = weights.parts[row / 8];
      add_product<DType::float32>(terms, {bits(part[0]), bits(part[2]), bits(part[1]), bits(part[3])},
                                  bits(own[row * rows.pitch + column]),
                                  bits(own[(row + 1) * rows.pitch + column]));
    }
    sums.parts[column / 8] += terms;
  }
}

/// Each of the lane's two rows has its factor.
template <DType type, int width>
__device__ inline void store_rows(const Rows<type>& to, int first, const WarpTile<width>& tile,
                                  const Floats<2>& factors) {
#pragma unroll
  for (int place = 0; place < tile.places; place += 2) {
    const int row = first + tile.lane_row() + tile.down(place);
    const int column = tile.lane_column() + tile.across(place);
    const float factor = factors[tile.half(place)];
    if (row < to.count && column < to.width) {
      store({to.data, type}, row * to.stride + column,
            Floats<2>{tile[place] * factor, tile[place + 1] * factor});
    }
  }
}

}  // namespace plumb::cuda
