#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plumb/core/graph.h"

namespace plumb {

/// The addresses of a node's operands in the device's memory; null for one left out. No output overlaps an
/// input, but as Kernel::in_place allows.
struct Operands {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  /// Holds anything on entry.
  void* workspace = nullptr;
  /// If not null, the kernel's ThreadParts are here, this many bytes apart, and its workspace ends before
  /// them.
  void* thread_parts = nullptr;
  size_t thread_stride = 0;

  template <class T = float>
  T* in(size_t index) const {
    return static_cast<T*>(inputs[index]);
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// Scratch memory of `bytes` for each of `count` threads, at the end of a workspace.
struct ThreadParts {
  size_t bytes = 0, count = 0;

  size_t total() const { return bytes * count; }
};

/// An output that a kernel can write over an input, if the two have one type and lie alike.
struct InPlace {
  int input, output = 0;

  /// Whether they do, and that input alone fills its buffer.
  bool suits(const Node& node) const;
};

/// One way to compute one node, with all sizes fixed.
struct Kernel {
  std::string name;
  size_t workspace_bytes = 0;
  /// Never allocates or waits for the device, so it can be captured into a CUDA graph.
  std::function<void(const Operands&)> enqueue;
  /// What it reads and writes outside library calls, unless that is each operand once.
  std::optional<size_t> moved_bytes{};
  /// The relative error of its tanh, if it takes a processor's approximation.
  double tanh_error = 0;
  /// For a kernel that needs its private input laid out in a way of its own: given the node that makes that
  /// input, returns the kernel which that node must then use.
  std::function<Kernel(const Node&)> maker{};
  /// The memory plan takes the first whose input is read for the last time. That saves memory, and the output
  /// is written to lines that are already in cache.
  std::vector<InPlace> in_place{};
  /// They are counted in `workspace_bytes`. The memory plan may move them.
  ThreadParts thread_parts{};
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
  /// Whether it has kernels for this node with this epilogue. Fusion asks before it adds each step.
  virtual bool fuses(const Node& node) const = 0;
  /// A pruned graph as it is to run here: fuse(), and whatever else this target has kernels for.
  virtual Graph rewrite(Graph graph) const;
  /// Every kernel that can compute the node, the likely fastest first. Empty if there is none.
  virtual std::vector<Kernel> candidates(const Node& node) const = 0;
  /// One of the candidates. Throws InputError if there is none.
  Kernel choose(const Node& node) const;
  /// For how many nodes after its last use a block of this size is given to no other value. A target that
  /// runs neighbouring nodes at once would have to keep them apart if they shared memory.
  virtual int reuse_delay(size_t /*bytes*/) const { return 0; }
  /// Whether it only rounds as this precision does, and so gains no speed from it.
  virtual bool emulates(Precision /*precision*/) const { return false; }
  /// description(), with a warning if the precision is emulated.
  std::string description_in(Precision precision) const;

 protected:
  /// The first of one or more. A device that checks and times them overrides this.
  virtual Kernel pick(const Node& /*node*/, std::vector<Kernel> kernels) const {
    return std::move(kernels.front());
  }
};

class Device : public Target {
 public:
  /// Enqueues recorded launches, in order, without allocating. It must not outlive its device.
  using Replay = std::function<void()>;

  virtual const std::shared_ptr<Memory>& memory() const = 0;
  /// Runs nothing yet.
  virtual Replay record(std::vector<Launch> launches) = 0;
  /// The same for kernels that have run before, on other operands, and so have nothing left to set up.
  virtual Replay record_again(std::vector<Launch> launches) { return record(std::move(launches)); }
  /// Waits for everything enqueued so far.
  virtual void synchronize() = 0;
  /// Runs the launches once, in order, and returns the seconds that each took.
  virtual std::vector<double> time_each(const std::vector<Launch>& launches);
  /// What a user should be told although nothing failed, such as that a faulty kernel was passed over.
  virtual std::vector<std::string> notices() const { return {}; }
};

/// Where ops run outside a trace when no DeviceScope is open: the tuned CPU device.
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
