#pragma once

#include <memory>

#include "plumb/core/device.h"

namespace plumb::cpu {

std::shared_ptr<Device> library_device(int threads);

}  // namespace plumb::cpu
