#pragma once

#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>

#include "kernel_sources.h"

namespace plumb::race {

inline const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// A oneDNN primitive, and which of a node's operands its arguments are. An argument that it wants in a
/// layout of its own is reordered before or after the timed part.
class OneDnnCall {
 public:
  using Layout = dnnl::memory::desc;
  using Hook = std::function<void(const Operands&)>;

  explicit OneDnnCall(const dnnl::primitive_desc& description)
      : description_(description), primitive_(description), stream_(cpu_engine()) {}

  void read(int argument, size_t input, const Layout& ours) { bind({argument, input, false, ours}); }
  void write(int argument, size_t output, const Layout& ours) { bind({argument, output, true, ours}); }
  /// Makes an argument that is no operand, and fills it with zeros.
  float* keep(int argument) {
    const dnnl::memory& memory = arguments_[argument] = dnnl::memory(layout_of(argument), cpu_engine());
    return static_cast<float*>(std::memset(memory.get_data_handle(), 0, memory.get_desc().get_size()));
  }
  void share(int argument, const OneDnnCall& other) { arguments_[argument] = other.arguments_.at(argument); }
  Layout layout_of(int argument) const { return description_.query_md(dnnl::query::exec_arg_md, argument); }

  /// From and to Plumb's layouts.
  void run(const Operands& at) {
    if (before) before(at);
    exchange(at, /*outputs=*/false);
    execute();
    exchange(at, /*outputs=*/true);
    if (after) after(at);
  }

  static Contender contender(const std::string& layouts, OneDnnCall call) {
    const auto shared = std::make_shared<OneDnnCall>(std::move(call));
    return {{layouts + " " + shared->description_.impl_info_str(), 0,
             [=](const Operands& at) { shared->run(at); }},
            [=](const Operands& /*at*/) { shared->execute(); }};
  }

  /// Conversions that are more than a reorder. They are not timed either.
  Hook before, after;

 private:
  struct Binding {
    int argument;
    size_t operand;
    bool is_output;
    Layout ours;
    bool is_reordered = false;
  };

  void bind(Binding binding) {
    binding.is_reordered = layout_of(binding.argument) != binding.ours;
    if (binding.is_reordered) {
      keep(binding.argument);
    } else {
      arguments_[binding.argument] = dnnl::memory(binding.ours, cpu_engine(), nullptr);
    }
    bindings_.push_back(binding);
  }

  void exchange(const Operands& at, bool outputs) {
    for (const Binding& binding : bindings_) {
      void* address = (binding.is_output ? at.outputs : at.inputs)[binding.operand];
      dnnl::memory& theirs = arguments_.at(binding.argument);
      if (!binding.is_reordered) {
        theirs.set_data_handle(address);
      } else if (binding.is_output == outputs) {
        dnnl::memory ours(binding.ours, cpu_engine(), address);
        dnnl::memory& from = outputs ? theirs : ours;
        dnnl::memory& to = outputs ? ours : theirs;
        dnnl::reorder(from, to).execute(stream_, from, to);
      }
    }
    stream_.wait();
  }

  void execute() {
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::unordered_map<int, dnnl::memory> arguments_;
  std::vector<Binding> bindings_;
};

}  // namespace plumb::race
