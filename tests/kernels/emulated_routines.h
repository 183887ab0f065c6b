#pragma once

#include "cpu/tuned/simd/routines.h"

// The code that AVX-512 and AVX512-BF16 run, in a form that any processor can.

namespace plumb::cpu::simd::emulated {
Routines make_routines();
PairRoutines make_pair_routines();
}  // namespace plumb::cpu::simd::emulated

namespace plumb::test {

inline const cpu::simd::Routines& emulated_routines() {
  static const cpu::simd::Routines routines = cpu::simd::emulated::make_routines();
  return routines;
}

/// They take products of any size, so that small cases test them.
inline const cpu::simd::PairRoutines& emulated_pair_routines() {
  static const cpu::simd::PairRoutines routines = [] {
    cpu::simd::PairRoutines made = cpu::simd::emulated::make_pair_routines();
    made.pairing_cost = 0;
    return made;
  }();
  return routines;
}

}  // namespace plumb::test
