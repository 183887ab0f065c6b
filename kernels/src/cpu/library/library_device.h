#pragma once

#include <memory>

#include "cpu/library/eigen/routines.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

std::shared_ptr<Device> library_device(int threads, const library::EigenRoutines& eigen);

}  // namespace plumb::cpu
