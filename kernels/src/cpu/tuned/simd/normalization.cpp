#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Calls add(at, row offset, first, second) down a few rows at a time, which keeps the sums in registers
/// while memory is still read nearly in order.
template <class Add>
PLUMB_INLINE void sum_columns(int64_t rows, int64_t columns, float* first, float* second, const Add& add) {
  const auto sweep = [&](int64_t top, int64_t height) {
    for_lanes(columns, [&](auto at) {
      auto one = at.splat(0.0F);
      auto two = one;
      for (int64_t row = top; row < top + height; ++row) add(at, row * columns, one, two);
      at.add_to(first, one);
      if (second != nullptr) at.add_to(second, two);
    });
  };
  constexpr int height = 8;
  int64_t top = 0;
  for (; top + height <= rows; top += height) sweep(top, height);
  for (; top < rows; ++top) sweep(top, 1);
}

template <class T>
[[gnu::flatten]] void column_sums(const T* x, int64_t rows, int64_t columns, float* first) {
  sum_columns(rows, columns, first, nullptr,
              [&](auto at, int64_t row, auto& sum, auto&) { sum += at.load(x + row); });
}

template <class T>
[[gnu::flatten]] void column_moments(const T* x, const T* pivot, int64_t rows, int64_t columns, float* first,
                                     float* second) {
  sum_columns(rows, columns, first, second, [&](auto at, int64_t row, auto& sum, auto& squares) {
    const auto deviation = at.load(x + row) - at.load(pivot);
    sum += deviation;
    squares += deviation * deviation;
  });
}

template <class Gradient, class T>
[[gnu::flatten]] void column_products(const Gradient* dy, const T* x, const float* pivot, int64_t rows,
                                      int64_t columns, float* first, float* second) {
  sum_columns(rows, columns, first, second, [&](auto at, int64_t row, auto& sum, auto& products) {
    const auto gradient = at.load(dy + row);
    sum += gradient;
    products += gradient * (at.load(x + row) - at.load(pivot));
  });
}

template <bool has_other, class T, class Other, class Y>
PLUMB_INLINE void sweep_affine(const ColumnAffine<T, Other> terms, int64_t rows, int64_t columns, Y* y,
                               const EpilogueOf<Y> epilogue) {
  for (int64_t row = 0; row < rows * columns; row += columns) {
    for_lanes(columns, [&](auto at) {
      auto value =
          (at.load(terms.x + row) - at.load(terms.mean)) * at.load(terms.scale) + at.load(terms.shift);
      if constexpr (has_other) value += at.load(terms.other + row) * at.load(terms.other_scale);
      at.store(y + row, with_epilogue(value, epilogue, at, row));
    });
  }
}

template <class T, class Other>
[[gnu::flatten]] void column_affine(const ColumnAffine<T, Other>& terms, int64_t rows, int64_t columns, T* y,
                                    const EpilogueOf<T>& given) {
  specialized(given, [&](const EpilogueOf<T> epilogue) PLUMB_INLINE_LAMBDA {
    terms.other != nullptr ? sweep_affine<true>(terms, rows, columns, y, epilogue)
                           : sweep_affine<false>(terms, rows, columns, y, epilogue);
  });
}

template <class T>
[[gnu::flatten]] void affine_to_chain(const ColumnAffine<T>& terms, int64_t rows, int64_t columns, float* y) {
  sweep_affine<false>(terms, rows, columns, y, {});
}

template <class T>
void add_column_loops(ActivationRoutines<T>& routines) {
  routines.column_sums = column_sums;
  routines.column_moments = column_moments;
  routines.norm = {column_products, column_affine};
  routines.affine_to_chain = affine_to_chain;
  routines.chained_norm = {column_products, column_affine};
}

[[gnu::flatten]] void layer_norm(const NormRows& rows, const float* bias, float eps, float* y) {
  const int64_t columns = rows.columns;
  const auto count = static_cast<float>(columns);
  const float* x = rows.x;
  for (int64_t row = 0; row < rows.rows; ++row, x += columns, y += columns) {
    const auto mean_about = [&](float pivot, int64_t first) {
      return pivot +
             sum_lanes(first, [&](auto at) { return at.load(x) - pivot; }) / static_cast<float>(first);
    };
    // A long row's mean is small beside its values, and would be lost in the rounding of a pivot far from it.
    const float pivot =
        rows.centered && columns > 256 ? mean_about(x[0], columns / (8 * lanes) * lanes) : x[0];
    const float mean = rows.centered ? mean_about(pivot, columns) : 0;
    const float squares =
        sum_lanes(columns, [&](auto at) { return (at.load(x) - mean) * (at.load(x) - mean); });
    const float inverse_std = 1 / __builtin_sqrtf(squares / count + eps);
    for_lanes(columns, [&](auto at) {
      at.store(y, (at.load(x) - mean) * inverse_std * at.load(rows.weight) + at.load(bias));
    });
    rows.mean[row] = mean;
    rows.inverse_std[row] = inverse_std;
  }
}

[[gnu::flatten]] void layer_norm_grad(const NormRows& rows, const float* dy, float* dx, float* dweight,
                                      float* dbias) {
  const int64_t columns = rows.columns;
  const auto count = static_cast<float>(columns);
  const float* x = rows.x;
  for (int64_t row = 0; row < rows.rows; ++row, x += columns, dy += columns, dx += columns) {
    const float mean = rows.mean[row];
    const float inverse_std = rows.inverse_std[row];
    const auto normal = [&](auto at) { return (at.load(x) - mean) * inverse_std; };
    const auto dnormal = [&](auto at) { return at.load(dy) * at.load(rows.weight); };
    const float shift = rows.centered ? sum_lanes(columns, dnormal) / count : 0;
    const float slope = sum_lanes(columns, [&](auto at) { return dnormal(at) * normal(at); }) / count;
    for_lanes(columns, [&](auto at) {
      at.add_to(dweight, at.load(dy) * normal(at));
      at.add_to(dbias, at.load(dy));
      at.store(dx, (dnormal(at) - shift - normal(at) * slope) * inverse_std);
    });
  }
}

}  // namespace

void add_normalization(Routines& routines) {
  add_column_loops<float>(routines);
  add_column_loops(routines.bfloats);
  routines.layer_norm = layer_norm;
  routines.layer_norm_grad = layer_norm_grad;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
