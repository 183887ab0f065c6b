#pragma once

#include "plumb/core/device.h"

namespace plumb {

/// Says how default_device() is to make its device, the first time that it is asked. core/ has no device, so
/// kernels/ calls this as the program starts. To run ops elsewhere, open a DeviceScope.
void set_default_device_factory(std::shared_ptr<Device> (*factory)());

}  // namespace plumb
