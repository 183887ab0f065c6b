#include "cuda/double/rnn.h"

#include <array>
#include <cmath>
#include <numeric>

#include "cuda/double/frame.h"

namespace plumb::test::gpu {
namespace {

using Vector = std::vector<double>;

/// What the reserve holds for one unit of one token, by weight id. It is first what each weight gave, with an
/// LSTM's cell state, and then the gradients of the same.
struct Kept {
  std::array<float, 8> terms;
  float cell;
};

/// The reserve starts with the call that last wrote it.
enum class Stage : uint32_t { forward = 0x600df00d, backward_data };

template <class Void>
auto* kept_after(Stage stage, Void* reserve) {
  require(*static_cast<const Stage*>(reserve) == stage, CUDNN_STATUS_EXECUTION_FAILED,
          "the reserve is not from a training forward pass, followed by one pass back for the data");
  using Result = std::conditional_t<std::is_const_v<Void>, const Kept, Kept>;
  return static_cast<Result*>(reserve) + 1;
}

/// Values as the operands of a product.
Vector operands_at(const Rnn& rnn, const void* data, int64_t first, int64_t count) {
  Vector values(count);
  for (int64_t i = 0; i < count; ++i) {
    const double value = read(data, rnn.type, first + i);
    values[i] = rnn.tf32 ? rounded_to_tf32(value) : value;
  }
  return values;
}

std::vector<Vector> matrices_in(const Rnn& rnn, const void* weights) {
  std::vector<Vector> matrices(2 * rnn.gates());
  for (int id = 0; id < 2 * rnn.gates(); ++id)
    matrices[id] = operands_at(rnn, weights, rnn.matrix_offset(id), rnn.hidden * rnn.columns(id));
  return matrices;
}

/// What the weights of one side multiply at a token: its input, or the state before it.
Vector operand_of(const Rnn& rnn, int id, const void* x, const void* hx, const void* y, int64_t token) {
  if (id < rnn.gates()) return operands_at(rnn, x, token * rnn.features, rnn.features);
  if (token < rnn.rows)
    return hx != nullptr ? operands_at(rnn, hx, token * rnn.hidden, rnn.hidden) : Vector(rnn.hidden);
  return operands_at(rnn, y, (token - rnn.rows) * rnn.hidden, rnn.hidden);
}

double read_or_zero(const Rnn& rnn, const void* state, int64_t index) {
  return state != nullptr ? read(state, rnn.type, index) : 0;
}

/// These two take a place in [time, row, hidden].
double state_before(const Rnn& rnn, const void* hx, const void* y, int64_t at) {
  const int64_t step = rnn.rows * rnn.hidden;
  return at < step ? read_or_zero(rnn, hx, at) : read(y, rnn.type, at - step);
}

double cell_before(const Rnn& rnn, const void* cx, const Kept* all, int64_t at) {
  const int64_t step = rnn.rows * rnn.hidden;
  return at < step ? read_or_zero(rnn, cx, at) : all[at - step].cell;
}

double sigmoid(double value) { return 1 / (1 + std::exp(-value)); }

struct LstmGates {
  explicit LstmGates(const std::array<float, 8>& t)
      : i(sigmoid(t[0] + t[4])),
        f(sigmoid(t[1] + t[5])),
        g(std::tanh(t[2] + t[6])),
        o(sigmoid(t[3] + t[7])) {}
  double i, f, g, o;
};

struct GruGates {
  explicit GruGates(const std::array<float, 8>& t)
      : r(sigmoid(t[0] + t[3])), z(sigmoid(t[1] + t[4])), n(std::tanh(t[2] + r * t[5])) {}
  double r, z, n;
};

}  // namespace

size_t Rnn::reserve_bytes() const { return (1 + tokens() * hidden) * sizeof(Kept); }

void Rnn::forward(const void* weights, const void* x, Given initial, void* y, Wanted last,
                  void* reserve) const {
  const std::vector<Vector> matrices = matrices_in(*this, weights);
  std::vector<Kept> all(tokens() * hidden);
  for (int64_t token = 0; token < tokens(); ++token) {
    for (int id = 0; id < 2 * gates(); ++id) {
      const Vector operand = operand_of(*this, id, x, initial.h, y, token);
      for (int64_t unit = 0; unit < hidden; ++unit) {
        all[token * hidden + unit].terms[id] = static_cast<float>(
            std::inner_product(operand.begin(), operand.end(), &matrices[id][unit * columns(id)],
                               read(weights, type, bias_offset(id) + unit)));
      }
    }
    for (int64_t unit = 0; unit < hidden; ++unit) {
      const int64_t at = token * hidden + unit;
      double h = 0;
      if (is_lstm) {
        const auto [i, f, g, o] = LstmGates(all[at].terms);
        all[at].cell = static_cast<float>(f * cell_before(*this, initial.c, all.data(), at) + i * g);
        if (last.c != nullptr) write(last.c, type, at % (rows * hidden), all[at].cell);
        h = o * std::tanh(all[at].cell) * (1 - tanh_error);
      } else {
        const auto [r, z, n] = GruGates(all[at].terms);
        h = (1 - z) * n * (1 - tanh_error) + z * state_before(*this, initial.h, y, at);
      }
      write(y, type, at, h);
      if (last.h != nullptr) write(last.h, type, at % (rows * hidden), h);
    }
  }
  if (reserve == nullptr) return;
  *static_cast<Stage*>(reserve) = Stage::forward;
  std::copy(all.begin(), all.end(), kept_after(Stage::forward, reserve));
}

void Rnn::backward_data(const void* weights, Given initial, const void* y, const void* dy, Given d_last,
                        void* dx, Wanted d_initial, void* reserve) const {
  Kept* const all = kept_after(Stage::forward, reserve);
  const std::vector<Vector> matrices = matrices_in(*this, weights);
  Vector dh(rows * hidden);
  Vector dc(rows * hidden);
  for (int64_t i = 0; i < rows * hidden; ++i) {
    dh[i] = read_or_zero(*this, d_last.h, i);
    if (is_lstm) dc[i] = read_or_zero(*this, d_last.c, i);
  }

  for (int64_t token = tokens() - 1; token >= 0; --token) {
    double* const d_state = &dh[token % rows * hidden];
    for (int64_t unit = 0; unit < hidden; ++unit) {
      const int64_t at = token * hidden + unit;
      Kept& kept = all[at];
      const double d = d_state[unit] + read(dy, type, at);
      const auto set = [&](int gate, double value) {
        kept.terms[gate] = kept.terms[gates() + gate] = static_cast<float>(value);
      };
      if (is_lstm) {
        const auto [i, f, g, o] = LstmGates(kept.terms);
        const double squashed = std::tanh(kept.cell);
        double& d_cell = dc[at % (rows * hidden)];
        d_cell += d * o * (1 - squashed * squashed);
        set(0, d_cell * g * i * (1 - i));
        set(1, d_cell * cell_before(*this, initial.c, all, at) * f * (1 - f));
        set(2, d_cell * i * (1 - g * g));
        set(3, d * squashed * o * (1 - o));
        d_cell *= f;
        d_state[unit] = 0;
      } else {
        const auto [r, z, n] = GruGates(kept.terms);
        const double d_new = d * (1 - z) * (1 - n * n);
        set(0, d_new * kept.terms[5] * r * (1 - r));
        set(1, d * (state_before(*this, initial.h, y, at) - n) * z * (1 - z));
        set(2, d_new);
        kept.terms[5] = static_cast<float>(d_new * r);
        d_state[unit] = d * z;
      }
    }
    Vector d_input(features);
    for (int id = 0; id < 2 * gates(); ++id) {
      double* const d_operand = id < gates() ? d_input.data() : d_state;
      const int64_t width = columns(id);
      for (int64_t unit = 0; unit < hidden; ++unit) {
        for (int64_t j = 0; j < width; ++j)
          d_operand[j] += all[token * hidden + unit].terms[id] * matrices[id][unit * width + j];
      }
    }
    for (int64_t j = 0; j < features; ++j) write(dx, type, token * features + j, d_input[j]);
  }
  for (int64_t i = 0; i < rows * hidden; ++i) {
    if (d_initial.h != nullptr) write(d_initial.h, type, i, dh[i]);
    if (is_lstm && d_initial.c != nullptr) write(d_initial.c, type, i, dc[i]);
  }
  *static_cast<Stage*>(reserve) = Stage::backward_data;
}

void Rnn::backward_weights(const void* x, const void* hx, const void* y, void* d_weights,
                           const void* reserve) const {
  const Kept* const all = kept_after(Stage::backward_data, reserve);
  const auto add = [&](int64_t first, const Vector& values) {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      write(d_weights, type, first + i, read(d_weights, type, first + i) + values[i]);
  };
  for (int id = 0; id < 2 * gates(); ++id) {
    const int64_t width = columns(id);
    Vector d_matrix(hidden * width);
    Vector d_bias(hidden);
    for (int64_t token = 0; token < tokens(); ++token) {
      const Vector operand = operand_of(*this, id, x, hx, y, token);
      for (int64_t unit = 0; unit < hidden; ++unit) {
        const double d = all[token * hidden + unit].terms[id];
        d_bias[unit] += d;
        for (int64_t j = 0; j < width; ++j) d_matrix[unit * width + j] += d * operand[j];
      }
    }
    add(matrix_offset(id), d_matrix);
    add(bias_offset(id), d_bias);
  }
}

}  // namespace plumb::test::gpu
