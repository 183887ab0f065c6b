#pragma once

#include "cpu/tuned/simd/vector.h"

// Winograd's one-dimensional transforms. With y = A'[(G g) * (B' d)], the filter's gradient is G'[(A dy) *
// (B' d)].

namespace plumb::cpu::simd::PLUMB_ISA {

template <int count>
struct Line {
  PLUMB_INLINE Vector operator[](int index) const { return values[index]; }

  /// Calls visit(index, value) for each, in order.
  template <class Visit>
  PLUMB_INLINE Line& each(const Visit& visit) {
#pragma GCC unroll 6
    for (int index = 0; index < count; ++index) visit(index, values[index]);
    return *this;
  }

  Vector values[count];
};

/// F(2, 3), from the points 0, 1, -1 and infinity.
struct SmallTile {
  static constexpr int size = 2, taps = 3, side = 4;

  PLUMB_INLINE static Line<4> input(const Line<4>& d) {
    return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }
  PLUMB_INLINE static Line<4> input_gradient(const Line<4>& m) {
    return {m[0], m[1] - m[2] - m[3], m[1] + m[2] - m[0], m[3]};
  }
  PLUMB_INLINE static Line<4> filter(const Line<3>& g) {
    const Vector even = (g[0] + g[2]) * 0.5F;
    return {g[0], even + g[1] * 0.5F, even - g[1] * 0.5F, g[2]};
  }
  PLUMB_INLINE static Line<2> output(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]}; }
  PLUMB_INLINE static Line<4> output_gradient(const Line<2>& y) {
    return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  }
  PLUMB_INLINE static Line<3> filter_gradient(const Line<4>& u) {
    const Vector even = (u[1] + u[2]) * 0.5F;
    return {u[0] + even, (u[1] - u[2]) * 0.5F, even + u[3]};
  }
};

/// The points 0, a, -a, b, -b and infinity. With fused multiply-adds the square roots of 1/2
/// and 2 cost no more than the usual 1 and 2, and being closer in size they lose fewer digits.
struct SixPoints {
  static constexpr int side = 6;
  static constexpr float a = 0.70710678118654752F;
  static constexpr float b = 1.41421356237309505F;
  /// One over the product of the point's distances to the others.
  static constexpr float weight_a = -2.0F / 3;
  static constexpr float weight_b = 1.0F / 6;

  PLUMB_INLINE static Line<6> input(const Line<6>& d) {
    const Vector even_a = d[4] - d[2] * 2.0F;
    const Vector odd_a = d[3] - d[1] * 2.0F;
    const Vector even_b = d[4] - d[2] * 0.5F;
    const Vector odd_b = d[3] - d[1] * 0.5F;
    return {d[0] + d[4] - d[2] * 2.5F, even_a + odd_a * a, even_a - odd_a * a,
            even_b + odd_b * b,        even_b - odd_b * b, d[1] + d[5] - d[3] * 2.5F};
  }
  PLUMB_INLINE static Line<6> input_gradient(const Line<6>& m) {
    const Vector sum_a = m[1] + m[2];
    const Vector sum_b = m[3] + m[4];
    const Vector odd_a = (m[1] - m[2]) * a;
    const Vector odd_b = (m[3] - m[4]) * b;
    return {m[0],
            m[5] - odd_a * 2.0F - odd_b * 0.5F,
            m[0] * -2.5F - sum_a * 2.0F - sum_b * 0.5F,
            odd_a + odd_b - m[5] * 2.5F,
            m[0] + sum_a + sum_b,
            m[5]};
  }
};

/// F(4, 3).
struct LargeTile : SixPoints {
  static constexpr int size = 4, taps = 3;

  PLUMB_INLINE static Line<6> filter(const Line<3>& g) {
    const Vector even_a = (g[0] + g[2] * 0.5F) * weight_a;
    const Vector even_b = (g[0] + g[2] * 2.0F) * weight_b;
    return {g[0],
            even_a + g[1] * (a * weight_a),
            even_a - g[1] * (a * weight_a),
            even_b + g[1] * (b * weight_b),
            even_b - g[1] * (b * weight_b),
            g[2]};
  }
  PLUMB_INLINE static Line<4> output(const Line<6>& m) {
    const Vector sum_a = m[1] + m[2];
    const Vector sum_b = m[3] + m[4];
    const Vector odd_a = m[1] - m[2];
    const Vector odd_b = m[3] - m[4];
    return {m[0] + sum_a + sum_b, odd_a * a + odd_b * b, sum_a * 0.5F + sum_b * 2.0F,
            m[5] + odd_a * (a / 2) + odd_b * (b * 2)};
  }
  PLUMB_INLINE static Line<6> output_gradient(const Line<4>& y) {
    const Vector even_a = y[0] + y[2] * 0.5F;
    const Vector odd_a = y[1] + y[3] * 0.5F;
    const Vector even_b = y[0] + y[2] * 2.0F;
    const Vector odd_b = y[1] + y[3] * 2.0F;
    return {y[0], even_a + odd_a * a, even_a - odd_a * a, even_b + odd_b * b, even_b - odd_b * b, y[3]};
  }
  PLUMB_INLINE static Line<3> filter_gradient(const Line<6>& u) {
    const Vector sum_a = (u[1] + u[2]) * weight_a;
    const Vector sum_b = (u[3] + u[4]) * weight_b;
    return {u[0] + sum_a + sum_b, (u[1] - u[2]) * (a * weight_a) + (u[3] - u[4]) * (b * weight_b),
            u[5] + sum_a * 0.5F + sum_b * 2.0F};
  }
};

/// F(2, 5).
struct WideFilterTile : SixPoints {
  static constexpr int size = 2, taps = 5;

  PLUMB_INLINE static Line<6> filter(const Line<5>& g) {
    const Vector even_a = (g[0] + g[2] * 0.5F + g[4] * 0.25F) * weight_a;
    const Vector even_b = (g[0] + g[2] * 2.0F + g[4] * 4.0F) * weight_b;
    const Vector odd_a = (g[1] + g[3] * 0.5F) * (a * weight_a);
    const Vector odd_b = (g[1] + g[3] * 2.0F) * (b * weight_b);
    return {g[0], even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g[4]};
  }
  PLUMB_INLINE static Line<2> output(const Line<6>& m) {
    return {m[0] + (m[1] + m[2]) + (m[3] + m[4]), m[5] + (m[1] - m[2]) * a + (m[3] - m[4]) * b};
  }
  PLUMB_INLINE static Line<6> output_gradient(const Line<2>& y) {
    return {y[0], y[0] + y[1] * a, y[0] - y[1] * a, y[0] + y[1] * b, y[0] - y[1] * b, y[1]};
  }
  PLUMB_INLINE static Line<5> filter_gradient(const Line<6>& u) {
    const Vector sum_a = (u[1] + u[2]) * weight_a;
    const Vector sum_b = (u[3] + u[4]) * weight_b;
    const Vector odd_a = (u[1] - u[2]) * (a * weight_a);
    const Vector odd_b = (u[3] - u[4]) * (b * weight_b);
    return {u[0] + sum_a + sum_b, odd_a + odd_b, sum_a * 0.5F + sum_b * 2.0F, odd_a * 0.5F + odd_b * 2.0F,
            u[5] + sum_a * 0.25F + sum_b * 4.0F};
  }
};

/// Applies `transform` down each read(column), then along the rows, into write(row, line).
template <auto transform, int from, int to, class Read, class Write>
PLUMB_INLINE void transform_square(const Read& read, const Write& write) {
  Line<from> rows[to];
#pragma GCC unroll 6
  for (int column = 0; column < from; ++column) {
    const Line<to> result = transform(read(column));
#pragma GCC unroll 6
    for (int row = 0; row < to; ++row) rows[row].values[column] = result[row];
  }
#pragma GCC unroll 6
  for (int row = 0; row < to; ++row) write(row, transform(rows[row]));
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
