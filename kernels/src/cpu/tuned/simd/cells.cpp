#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// One vector of hidden units in one row, with its place in each array.
template <int gates, class Place>
struct Units {
  using V = typename Place::Floats;
  static constexpr int extra = gates, h_before = gates + 1;

  PLUMB_INLINE V get(const float* row, int part = 0) const { return at.load(row + part * hidden); }
  PLUMB_INLINE void set(float* row, int part, V value) const { at.store(row + part * hidden, value); }

  Place at;
  int64_t hidden;
  float *kept, *h, *c, *input, *recurrent;
};

template <int gates, class Body>
PLUMB_INLINE void for_each_unit(const CellRows& cell, const Body& body) {
  const int64_t hidden = cell.hidden;
  for (int64_t row = 0; row < cell.rows; ++row) {
    for_lanes(hidden, [&]<class Place>(Place at) {
      body(Units<gates, Place>{at, hidden, cell.kept + row * (gates + 2) * hidden, cell.h + row * hidden,
                               cell.c + row * hidden, cell.input.data + row * cell.input.stride,
                               cell.recurrent.data + row * cell.recurrent.stride});
    });
  }
}

[[gnu::flatten]] void lstm_step(const CellRows& given) {
  const CellRows cell = given;
  // In two loops, since one would be a chain of dependent steps too long for the processor to overlap.
  for_each_unit<4>(cell, [](const auto& u) {
    const auto i = sigmoid(u.get(u.input, 0));
    const auto f = sigmoid(u.get(u.input, 1));
    const auto g = tanh(u.get(u.input, 2));
    const auto o = sigmoid(u.get(u.input, 3));
    const auto c_before = u.get(u.c);
    u.set(u.kept, 0, i);
    u.set(u.kept, 1, f);
    u.set(u.kept, 2, g);
    u.set(u.kept, 3, o);
    u.set(u.kept, u.extra, c_before);
    u.set(u.kept, u.h_before, u.get(u.h));
    u.set(u.c, 0, f * c_before + i * g);
    u.set(u.h, 0, o);
  });
  for_lanes(cell.rows * cell.hidden,
            [&](auto at) { at.store(cell.h, at.load(cell.h) * tanh(at.load(cell.c))); });
}

[[gnu::flatten]] void lstm_step_back(const CellRows& given) {
  const CellRows cell = given;
  for_each_unit<4>(cell, [](const auto& u) {
    const auto i = u.get(u.kept, 0);
    const auto f = u.get(u.kept, 1);
    const auto g = u.get(u.kept, 2);
    const auto o = u.get(u.kept, 3);
    const auto c_before = u.get(u.kept, u.extra);
    const auto squashed = tanh(f * c_before + i * g);
    const auto dh = u.get(u.h);
    const auto dc = u.get(u.c) + dh * o * (1.0F - squashed * squashed);
    u.set(u.input, 0, dc * (g * i * (1.0F - i)));
    u.set(u.input, 1, dc * (c_before * f * (1.0F - f)));
    u.set(u.input, 2, dc * (i * (1.0F - g * g)));
    u.set(u.input, 3, squashed * (dh * o * (1.0F - o)));
    u.set(u.c, 0, dc * f);
    u.set(u.h, 0, u.at.splat(0.0F));
  });
}

[[gnu::flatten]] void gru_step(const CellRows& given) {
  const CellRows cell = given;
  for_each_unit<3>(cell, [](const auto& u) {
    const auto r = sigmoid(u.get(u.input, 0) + u.get(u.recurrent, 0));
    const auto z = sigmoid(u.get(u.input, 1) + u.get(u.recurrent, 1));
    u.set(u.kept, 0, r);
    u.set(u.kept, 1, z);
  });
  for_each_unit<3>(cell, [](const auto& u) {
    const auto recurrent_n = u.get(u.recurrent, 2);
    const auto n = tanh(u.get(u.input, 2) + u.get(u.kept, 0) * recurrent_n);
    const auto h_before = u.get(u.h);
    u.set(u.kept, 2, n);
    u.set(u.kept, u.extra, recurrent_n);
    u.set(u.kept, u.h_before, h_before);
    u.set(u.h, 0, n + u.get(u.kept, 1) * (h_before - n));
  });
}

[[gnu::flatten]] void gru_step_back(const CellRows& given) {
  const CellRows cell = given;
  for_each_unit<3>(cell, [](const auto& u) {
    const auto r = u.get(u.kept, 0);
    const auto z = u.get(u.kept, 1);
    const auto n = u.get(u.kept, 2);
    const auto dh = u.get(u.h);
    const auto dn = dh * (1.0F - z) * (1.0F - n * n);
    const auto dr = dn * u.get(u.kept, u.extra) * r * (1.0F - r);
    const auto dz = dh * (u.get(u.kept, u.h_before) - n) * z * (1.0F - z);
    u.set(u.input, 0, dr);
    u.set(u.input, 1, dz);
    u.set(u.input, 2, dn);
    u.set(u.recurrent, 0, dr);
    u.set(u.recurrent, 1, dz);
    u.set(u.recurrent, 2, dn * r);
    u.set(u.h, 0, dh * z);
  });
}

}  // namespace

void add_cells(Routines& routines) {
  routines.lstm = {lstm_step, lstm_step_back};
  routines.gru = {gru_step, gru_step_back};
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
