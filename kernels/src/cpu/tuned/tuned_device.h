#pragma once

#include <memory>

#include "cpu/tuned/simd/routines.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// `routines` must outlive the device.
std::shared_ptr<Device> tuned_device(int threads, const simd::Routines& routines);

}  // namespace plumb::cpu
