#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Calls body(unit, gate) for every hidden unit: `unit` is its place in a state, and gate(g) in gate g.
template <int gates, class Body>
PLUMB_INLINE void for_each_unit(const CellRows& cell, const Body& body) {
  for (int64_t row = 0; row < cell.rows; ++row) {
    for_lanes(cell.hidden, [&]<class Place>(Place at) {
      body(Place{row * cell.hidden + at.index},
           [&](int gate) { return Place{(row * gates + gate) * cell.hidden + at.index}; });
    });
  }
}

[[gnu::flatten]] void lstm_step(const CellRows& given, const float* recurrent) {
  const CellRows cell = given;
  // In two loops, since one would be a chain of dependent steps too long for the processor to overlap.
  for_each_unit<4>(cell, [&](auto, const auto& gate) {
    const auto sum = [&](int g) { return gate(g).load(cell.gates) + gate(g).load(recurrent); };
    const auto i = sigmoid(sum(0));
    const auto f = sigmoid(sum(1));
    const auto g = tanh(sum(2));
    const auto o = sigmoid(sum(3));
    gate(0).store(cell.gates, i);
    gate(1).store(cell.gates, f);
    gate(2).store(cell.gates, g);
    gate(3).store(cell.gates, o);
  });
  for_each_unit<4>(cell, [&](auto unit, const auto& gate) {
    const auto value = [&](int g) { return gate(g).load(cell.gates); };
    const auto c_before = unit.load(cell.c);
    const auto c = value(1) * c_before + value(0) * value(2);
    unit.store(cell.extra, c_before);
    unit.store(cell.h_before, unit.load(cell.h));
    unit.store(cell.c, c);
    unit.store(cell.h, value(3) * tanh(c));
  });
}

[[gnu::flatten]] void lstm_step_back(const CellRows& given, float* dgates, float* /*the same*/) {
  const CellRows cell = given;
  for_each_unit<4>(cell, [&](auto unit, const auto& gate) {
    const auto i = gate(0).load(cell.gates);
    const auto f = gate(1).load(cell.gates);
    const auto g = gate(2).load(cell.gates);
    const auto o = gate(3).load(cell.gates);
    const auto c_before = unit.load(cell.extra);
    const auto squashed = tanh(f * c_before + i * g);
    const auto dh = unit.load(cell.h);
    const auto dc = unit.load(cell.c) + dh * o * (1.0F - squashed * squashed);
    gate(0).store(dgates, dc * g * i * (1.0F - i));
    gate(1).store(dgates, dc * c_before * f * (1.0F - f));
    gate(2).store(dgates, dc * i * (1.0F - g * g));
    gate(3).store(dgates, dh * squashed * o * (1.0F - o));
    unit.store(cell.c, dc * f);
    unit.store(cell.h, unit.splat(0.0F));
  });
}

[[gnu::flatten]] void gru_step(const CellRows& given, const float* recurrent) {
  const CellRows cell = given;
  for_each_unit<3>(cell, [&](auto, const auto& gate) {
    const auto r = sigmoid(gate(0).load(cell.gates) + gate(0).load(recurrent));
    const auto z = sigmoid(gate(1).load(cell.gates) + gate(1).load(recurrent));
    gate(0).store(cell.gates, r);
    gate(1).store(cell.gates, z);
  });
  for_each_unit<3>(cell, [&](auto unit, const auto& gate) {
    const auto recurrent_n = gate(2).load(recurrent);
    const auto n = tanh(gate(2).load(cell.gates) + gate(0).load(cell.gates) * recurrent_n);
    const auto h_before = unit.load(cell.h);
    gate(2).store(cell.gates, n);
    unit.store(cell.extra, recurrent_n);
    unit.store(cell.h_before, h_before);
    unit.store(cell.h, n + gate(1).load(cell.gates) * (h_before - n));
  });
}

[[gnu::flatten]] void gru_step_back(const CellRows& given, float* dinput, float* drecurrent) {
  const CellRows cell = given;
  for_each_unit<3>(cell, [&](auto unit, const auto& gate) {
    const auto r = gate(0).load(cell.gates);
    const auto z = gate(1).load(cell.gates);
    const auto n = gate(2).load(cell.gates);
    const auto dh = unit.load(cell.h);
    const auto dn = dh * (1.0F - z) * (1.0F - n * n);
    const auto dr = dn * unit.load(cell.extra) * r * (1.0F - r);
    const auto dz = dh * (unit.load(cell.h_before) - n) * z * (1.0F - z);
    gate(0).store(dinput, dr);
    gate(1).store(dinput, dz);
    gate(2).store(dinput, dn);
    gate(0).store(drecurrent, dr);
    gate(1).store(drecurrent, dz);
    gate(2).store(drecurrent, dn * r);
    unit.store(cell.h, dh * z);
  });
}

}  // namespace

void add_cells(Routines& routines) {
  routines.lstm = {lstm_step, lstm_step_back};
  routines.gru = {gru_step, gru_step_back};
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
