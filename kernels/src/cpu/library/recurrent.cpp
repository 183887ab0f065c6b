#include "plumb/core/ops/recurrent.h"

#include "cpu/library/blas.h"
#include "cpu/library/column_sums.h"
#include "cpu/library/kernels.h"
#include "cpu/plain_recurrent.h"
#include "plumb/core/ops/plain_recurrent.h"

// A token is one time of one row. Rows are independent, so each thread takes its own through every step.

namespace plumb::cpu::library {
namespace {

using In = ops::Recurrence::Input;

/// The sizes and the layout of the reserve, which the two directions share.
struct Layer : ops::Recurrence {
  Layer(const ops::Recurrence& op, const Node& node, const EigenRoutines& routines)
      : Recurrence(op),
        eigen(routines),
        rows(node.inputs[In::x].shape[0]),
        times(node.inputs[In::x].shape[1]),
        features(node.inputs[In::x].shape[2]),
        hidden(node.inputs[In::weight_hh].shape[1]),
        gates(gate_count(cell) * hidden),
        tokens(rows * times) {}

  int64_t length(const Operands& at, int64_t row) const {
    return at.in<int64_t>(In::lengths) ? at.in<int64_t>(In::lengths)[row] : times;
  }

  Kept kept(float* memory, int64_t token) const {
    const Rows states{memory + tokens * gates, hidden};
    return {memory + token * gates, states.at(token), states.at(tokens + token), hidden};
  }

  /// Sets `to` to a row of an optional [rows, hidden] operand, or else to zeros.
  void load_state(const float* state, int64_t row, Floats to) const {
    if (state != nullptr) {
      std::copy_n(state + row * hidden, hidden, to.data());
    } else {
      to.setZero();
    }
  }

  /// Calls body(begin, end, longest length) on each thread's rows.
  template <class Body>
  void for_shares(ThreadPool& pool, const Operands& at, const Body& body) const {
    const int64_t share = ceil_div(rows, pool.size());
    pool.run(ceil_div(rows, share), [&](int64_t task, int) {
      const int64_t end = std::min(rows, (task + 1) * share);
      int64_t longest = 0;
      for (int64_t row = task * share; row < end; ++row) longest = std::max(longest, length(at, row));
      body(task * share, end, longest);
    });
  }

  const EigenRoutines& eigen;
  int64_t rows, times, features, hidden, gates, tokens;
};

class Forward : Layer {
 public:
  Forward(const Layer& layer, Workspace& workspace)
      : Layer(layer),
        from_input_(Gemm{.m = tokens, .n = gates, .k = features, .transpose_b = true}.checked()),
        from_hidden_(Gemm{.m = rows, .n = gates, .k = hidden, .transpose_b = true}.checked()),
        recurrent_(workspace.add(rows * gates)),
        cells_(workspace.add(rows * hidden)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    from_input_.run(pool, at.in(In::x), at.in(In::weight_ih), at.out(2), at.in(In::bias_ih));
    for_shares(pool, at, [&](int64_t begin, int64_t end, int64_t longest) {
      for (int64_t row = begin; row < end; ++row) start(at, row);
      for (int64_t step = 0; step < longest; ++step) {
        from_hidden_.with_rows(end - begin)
            .run(at.out(1) + begin * hidden, at.in(In::weight_hh), recurrent_.at(at) + begin * gates,
                 at.in(In::bias_hh));
        const int64_t time = reverse ? longest - 1 - step : step;
        for (int64_t row = begin; row < end; ++row) {
          if (time < length(at, row)) advance(at, row, row * times + time);
        }
      }
    });
    if (at.in(In::initial_c)) std::copy_n(cells_.at(at), rows * hidden, at.out(ops::Recurrent::last_c));
  }

 private:
  void start(const Operands& at, int64_t row) const {
    load_state(at.in(In::initial_h), row, Rows{at.out(1), hidden}[row]);
    load_state(at.in(In::initial_c), row, Rows{cells_.at(at), hidden}[row]);
    for (int64_t token = row * times + length(at, row); token < (row + 1) * times; ++token) {
      Rows{at.out(0), hidden}[token].setZero();
      Floats(kept(at.out(2), token).previous, hidden).setZero();
    }
  }

  void advance(const Operands& at, int64_t row, int64_t token) const {
    float* const state = at.out(1) + row * hidden;
    float* const recurrent = recurrent_.at(at) + row * gates;
    const Kept step = kept(at.out(2), token);
    std::copy_n(state, hidden, step.previous);
    if (cell == Cell::lstm) {
      eigen.lstm_step(step, recurrent, state, cells_.at(at) + row * hidden);
    } else {
      eigen.gru_step(step, recurrent, state);
    }
    std::copy_n(state, hidden, at.out(0) + token * hidden);
  }

  Gemm from_input_, from_hidden_;
  Scratch<float> recurrent_, cells_;
};

class Gradient : Layer {
 public:
  Gradient(const Layer& layer, const Node& node, int threads, Workspace& workspace)
      : Layer(layer),
        needs_dx_(!node.outputs[In::x].unread),
        to_hidden_(Gemm{.m = rows, .n = hidden, .k = gates, .a_stride = times * gates, .accumulate = true}
                       .checked()),
        to_input_(Gemm{.m = tokens, .n = features, .k = gates}.checked()),
        to_weight_ih_{.m = gates, .n = features, .k = tokens, .transpose_a = true},
        to_weight_hh_{.m = gates, .n = hidden, .k = tokens, .transpose_a = true},
        d_gates_(workspace.add(tokens * gates)),
        d_recurrent_(cell == Cell::lstm ? d_gates_ : workspace.add(tokens * gates)),
        d_hidden_(workspace.add(rows * hidden)),
        d_cell_(workspace.add(rows * hidden)),
        zeros_(workspace.add(hidden)),
        masked_x_(workspace.add(node.inputs[In::lengths].present() ? tokens * features : 0)),
        sums_(tokens, gates, threads, workspace) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    Floats(zeros_.at(at), hidden).setZero();
    for_shares(pool, at, [&](int64_t begin, int64_t end, int64_t longest) {
      for (int64_t row = begin; row < end; ++row) start(at, row);
      for (int64_t step = 0; step < longest; ++step) {
        const int64_t time = reverse ? step : longest - 1 - step;
        for (int64_t row = begin; row < end; ++row) {
          if (time < length(at, row)) go_back(at, row, time);
        }
        to_hidden_.with_rows(end - begin)
            .run(d_recurrent_.at(at) + (begin * times + time) * gates, at.in(In::weight_hh),
                 d_hidden_.at(at) + begin * hidden);
      }
    });
    if (at.in(In::initial_h)) std::copy_n(d_hidden_.at(at), rows * hidden, at.out(In::initial_h));
    if (at.in(In::initial_c)) std::copy_n(d_cell_.at(at), rows * hidden, at.out(In::initial_c));

    const Rows d_gates{d_gates_.at(at), gates}, d_recurrent{d_recurrent_.at(at), gates};
    const float* inputs = at.in<int64_t>(In::lengths) ? masked_x_.at(at) : at.in(In::x);
    if (needs_dx_) to_input_.run(pool, d_gates.data, at.in(In::weight_ih), at.out(In::x));
    to_weight_ih_.run(pool, d_gates.data, inputs, at.out(In::weight_ih));
    to_weight_hh_.run(pool, d_recurrent.data, kept(at.in(In::reserve), 0).previous, at.out(In::weight_hh));
    const auto sum = [&](const Rows& matrix, In bias) {
      Floats(at.out(bias), gates) = sums_(pool, at, [&](float* total, int64_t token) {
                                      eigen.add(total, matrix.at(token), gates);
                                    }).cast<float>();
    };
    sum(d_gates, In::bias_ih);
    if (cell == Cell::lstm) {
      std::copy_n(at.out(In::bias_ih), gates, at.out(In::bias_hh));
    } else {
      sum(d_recurrent, In::bias_hh);
    }
  }

 private:
  void start(const Operands& at, int64_t row) const {
    load_state(at.in(In::d_last), row, Rows{d_hidden_.at(at), hidden}[row]);
    load_state(at.in(In::d_last_c), row, Rows{d_cell_.at(at), hidden}[row]);
    if (!at.in<int64_t>(In::lengths)) return;
    // The products run over padding too, where a zero gradient would not cancel a NaN in x.
    for (int64_t time = 0, token = row * times; time < times; ++time, ++token) {
      Floats masked = Rows{masked_x_.at(at), features}[token];
      if (time < length(at, row)) {
        masked = Rows{at.in(In::x), features}[token];
      } else {
        masked.setZero();
        Rows{d_gates_.at(at), gates}[token].setZero();
        Rows{d_recurrent_.at(at), gates}[token].setZero();
      }
    }
  }

  void go_back(const Operands& at, int64_t row, int64_t time) const {
    const int64_t token = row * times + time;
    const Kept step = kept(at.in(In::reserve), token);
    float* const d_gates = d_gates_.at(at) + token * gates;
    float* const d_hidden = d_hidden_.at(at) + row * hidden;
    if (at.in(In::d_sequence)) eigen.add(d_hidden, at.in(In::d_sequence) + token * hidden, hidden);
    if (cell == Cell::gru) {
      eigen.gru_step_back(step, d_hidden, d_gates, d_recurrent_.at(at) + token * gates);
      return;
    }
    const bool is_first = time == (reverse ? length(at, row) - 1 : 0);
    float* const initial_cell = at.in(In::initial_c) ? at.in(In::initial_c) + row * hidden : zeros_.at(at);
    float* const previous_cell =
        is_first ? initial_cell : kept(at.in(In::reserve), token + (reverse ? 1 : -1)).extra;
    eigen.lstm_step_back(step, previous_cell, d_hidden, d_cell_.at(at) + row * hidden, d_gates);
  }

  bool needs_dx_;
  Gemm to_hidden_, to_input_, to_weight_ih_, to_weight_hh_;
  Scratch<float> d_gates_, d_recurrent_, d_hidden_, d_cell_, zeros_, masked_x_;
  ColumnSums sums_;
};

}  // namespace

std::optional<Kernel> recurrent_kernel(const Node& node, const Context& context) {
  ThreadPool& pool = context.pool;
  if (ops::PlainRecurrence::of(node.op) != nullptr)
    return plain_recurrent_kernel(node, *matmul_kernel(product_of_step(node), context), pool,
                                  context.eigen.map_of);
  Workspace workspace;
  const auto kernel_of = [&](const auto& pass) {
    return workspace.kernel("sgemm + eigen", [pass, &pool](const Operands& at) { pass(pool, at); });
  };
  if (const auto* op = node.op.as<ops::Recurrent>())
    return kernel_of(Forward(Layer(*op, node, context.eigen), workspace));
  if (const auto* op = node.op.as<ops::RecurrentGrad>()) {
    return kernel_of(Gradient(Layer(*op, node, context.eigen), node, pool.size(), workspace));
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::library
