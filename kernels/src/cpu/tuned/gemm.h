#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// C [m, n] = A [m, k] B [k, n], with C stored by rows. Each type is float or BFloat16.
template <class T, class Result = T>
struct GemmCallOf {
  int64_t m, n, k;
  simd::MatrixOf<T> a, b;
  Result* c;
  int64_t c_row;
  simd::EpilogueOf<Result> epilogue{};
};
using GemmCall = GemmCallOf<float>;

/// A GEMM of any size on all threads. BFloat16 needs a context with pairs.
template <class T = float>
class Gemm {
 public:
  Gemm(const Context& context, Workspace& workspace);
  void operator()(const Operands& operands, const GemmCallOf<T>& call) const;
  /// From a task of the pool, on that thread alone.
  template <class Result>
  void on_thread(const Operands& operands, const GemmCallOf<T, Result>& call, int thread) const;

 private:
  Context context_;
  Scratch<float> buffers_;
};

/// A right-hand side [k, n] that is packed once and then multiplied many times, by one thread each.
class PackedMatrix {
 public:
  PackedMatrix(const Context& context, Workspace& workspace, int64_t k, int64_t n, int64_t copies = 1);

  /// On all threads. Copy i is of the matrix that starts `stride` * i values after `b`.
  void pack(const Operands& operands, const simd::Matrix& b, int64_t stride = 0) const;

  struct Call {
    int thread;
    int64_t m;
    const float* a;
    int64_t a_row;
    float* c;
    int64_t c_row;
    bool accumulate = false;
    simd::Epilogue epilogue{};
    int64_t copy = 0;
    simd::Ahead ahead{};
  };
  void multiply(const Operands& operands, const Call& call) const;

 private:
  Context context_;
  /// `depth_` is k, or half of it in pairs.
  int64_t k_, depth_, n_, copies_;
  Scratch<float> panels_, paired_rows_;
};

}  // namespace plumb::cpu::tuned
