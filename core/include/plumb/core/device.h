#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plumb/core/graph.h"

namespace plumb {

/// The addresses of a node's operands in the device's memory; null for one left out. No output overlaps an
/// input.
struct Operands {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  const void* addend = nullptr;
  const void* gate = nullptr;
  /// Holds anything on entry.
  void* workspace = nullptr;

  template <class T = float>
  T* in(size_t index) const {
    return static_cast<T*>(inputs[index]);
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// One way to compute one node, with all sizes fixed.
struct Kernel {
  std::string name;
  size_t workspace_bytes = 0;
  /// Never allocates or waits for the device, so it can be captured into a CUDA graph.
  std::function<void(const Operands&)> enqueue;
};

struct Launch {
  Node node;
  Kernel kernel;
  Operands operands;
};

/// What planning needs to know of a device. The device itself need not be there.
class Target {
 public:
  virtual ~Target() = default;
  /// One line for reports, naming the processor, the kernels and the threads.
  virtual std::string description() const = 0;
  /// Whether the kernels of this node apply an Epilogue.
  virtual bool fuses(const Node& node) const = 0;
  /// Every kernel that can compute the node, the likely fastest first. Empty if there is none.
  virtual std::vector<Kernel> candidates(const Node& node) const = 0;
  /// Takes the first candidate; a device that times them overrides this. Throws InputError if there is none.
  virtual Kernel choose(const Node& node) const;
};

class Device : public Target {
 public:
  /// Enqueues recorded launches, in order, without allocating. It must not outlive its device.
  using Replay = std::function<void()>;

  virtual const std::shared_ptr<Memory>& memory() const = 0;
  /// Runs nothing yet. On a GPU this is where the graph is captured.
  virtual Replay record(std::vector<Launch> launches) = 0;
  /// Waits for everything enqueued so far.
  virtual void synchronize() = 0;
};

/// Where ops run outside a trace when no DeviceScope is open. Defined by kernels/, which has the devices.
const std::shared_ptr<Device>& default_device();

/// While it lives, this thread's ops outside a trace run on `device`.
class DeviceScope {
 public:
  explicit DeviceScope(std::shared_ptr<Device> device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  static Device& current();

 private:
  std::shared_ptr<Device> device_;
  DeviceScope* outer_;
};

}  // namespace plumb
