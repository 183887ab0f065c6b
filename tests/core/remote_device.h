#pragma once

#include <cstring>
#include <gtest/gtest.h>
#include <utility>

#include "plumb/core/device.h"
#include "plumb/core/reference.h"

// A stand-in for a GPU: the host cannot touch its memory, and its work waits in a queue.

namespace plumb::test {

class RemoteMemory final : public Memory {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    std::shared_ptr<void> block = host_memory()->allocate(bytes);
    void* address = toggle(block.get());
    // As with cudaFree, work that may use the block is finished first.
    return {address, [this, block = std::move(block)](void*) { finish(); }};
  }

  void copy(void* to, const void* from, size_t bytes) override {
    EXPECT_TRUE(is_remote(to) || is_remote(from));
    enqueue([=] { std::memcpy(reach(to), reach(from), bytes); });
    if (!is_remote(to) || !is_remote(from)) finish();
  }

  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }
  size_t waiting() const { return queue_.size(); }
  void finish() {
    for (const std::function<void()>& work : std::exchange(queue_, {})) work();
  }

  static bool is_remote(const void* address) {
    return (reinterpret_cast<uintptr_t>(address) & remote_bit) != 0;
  }
  /// The host address behind one of either kind.
  static void* reach(const void* address) {
    return is_remote(address) ? toggle(address) : const_cast<void*>(address);
  }

 private:
  /// No process has an address with this bit, so the host crashes if it follows one.
  static constexpr uintptr_t remote_bit = uintptr_t{1} << 54;

  static void* toggle(const void* address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ remote_bit);
  }

  std::vector<std::function<void()>> queue_;
};

class RemoteDevice final : public Device {
 public:
  std::string description() const override { return "a remote device"; }
  bool fuses(const Node& /*node*/) const override { return false; }
  const std::shared_ptr<Memory>& memory() const override { return memory_; }
  void synchronize() override { remote().finish(); }

  std::vector<Kernel> candidates(const Node& node) const override {
    const auto enqueue = [this, node](Operands operands) {
      for (std::vector<void*>* addresses : {&operands.inputs, &operands.outputs}) {
        for (void*& address : *addresses) {
          EXPECT_TRUE(address == nullptr || RemoteMemory::is_remote(address)) << node.text();
          address = RemoteMemory::reach(address);
        }
      }
      remote().enqueue([=] { run_reference(node, operands); });
    };
    return {{"deferred", 0, enqueue}};
  }

  Replay record(std::vector<Launch> launches) override {
    ++recordings_;
    return [launches = std::move(launches)] {
      for (const Launch& launch : launches) launch.kernel.enqueue(launch.operands);
    };
  }

  RemoteMemory& remote() const { return static_cast<RemoteMemory&>(*memory_); }
  int recordings() const { return recordings_; }

 private:
  std::shared_ptr<Memory> memory_ = std::make_shared<RemoteMemory>();
  int recordings_ = 0;
};

}  // namespace plumb::test
