#pragma once

#include <memory>

#include "cpu/tuned/simd/routines.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// The routines must outlive the device. It emulates bfloat16 unless it has `pairs` of as many lanes.
std::shared_ptr<Device> tuned_device(int threads, const simd::Routines& routines,
                                     const simd::PairRoutines* pairs = simd::supported_pair_routines());

}  // namespace plumb::cpu
