#include "plumb/core/default_device.h"

namespace plumb {
namespace {

std::shared_ptr<Device> no_default_device() {
  throw Error("there is no device to run ops on; link Plumb through its CMake package or pkg-config");
}

std::shared_ptr<Device> (*default_device_factory)() = no_default_device;

}  // namespace

void set_default_device_factory(std::shared_ptr<Device> (*factory)()) { default_device_factory = factory; }

const std::shared_ptr<Device>& default_device() {
  static const std::shared_ptr<Device> device = default_device_factory();
  return device;
}

}  // namespace plumb
