#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plumb/core/inspect.h"
#include "plumb/core/random.h"
#include "plumb/core/tensor.h"
#include "plumb/core/tensor_file.h"

namespace plumb {

enum class Mode : uint8_t { train, eval };

/// What a model that computes its own loss, as an imported one does, hands back beside its output.
struct OwnLoss {
  /// Undefined if it needs a target and has none.
  Tensor value{};
  /// In evaluation, if an accuracy has a meaning: the int64 class that is predicted for each label.
  Tensor classes{};
  std::optional<int64_t> ignored_label{};
};

/// What a forward pass needs beside its input. The mode is an argument, never a module's state, because a
/// compiled step would not see that state change.
struct Context {
  Mode mode;
  /// For recurrent layers: int64 [rows], the steps of each row that count. Undefined means all of them.
  Tensor lengths{};
  /// Those of a Batch.
  Tensors other_inputs{};
  /// For a model that computes its own loss, which it writes to `loss` unless that is null.
  Tensor target{};
  OwnLoss* loss = nullptr;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct LoadOptions {
  /// Parts of the model, such as a new head, that keep their values whatever the file has under those names.
  std::vector<std::string> except{};
};

/// A function with named weights. Copies share the weights.
///
/// To write one, override forward(), and pass each tensor and inner module through an add_ function.
class Module {
 public:
  virtual ~Module() = default;

  Tensor operator()(const TensorArg& x, const Context& context) const {
    const ModuleScope named = scope();
    return forward(x, context);
  }
  Tensor operator()(const TensorArg& x, Mode mode) const { return (*this)(x, Context{.mode = mode}); }

  /// The tensors that training changes, in the order they were added. One that is shared appears once.
  std::vector<NamedTensor> named_parameters() const;
  /// In the order of named_parameters(). A `part`, such as "layer1" or "fc.bias", keeps only the tensors at
  /// or under that name, and throws InputError if there are none.
  Tensors parameters(std::string_view part = "", const CallSite& site = PLUMB_CALLER) const;
  /// Takes such a part, or everything, out of this copy's parameters, so that an optimiser made from them
  /// leaves it alone and no step computes its gradients. As in PyTorch, its batch norms still follow the
  /// mode.
  void freeze(std::string_view part = "", const CallSite& site = PLUMB_CALLER);
  void unfreeze(std::string_view part = "", const CallSite& site = PLUMB_CALLER);
  /// Converts the parameters, for every copy of the module. Buffers, such as running statistics, keep their
  /// type.
  void store_parameters_as(DType dtype) const;

  /// The parameters and buffers themselves, not copies. Throws InputError if two have one name.
  TensorMap state_dict() const;
  /// Overwrites the parameters and buffers in place, converting floating-point types. Throws InputError,
  /// having changed nothing, if a tensor is missing or unknown or has the wrong shape or type. Counters may
  /// be left out.
  void load_state_dict(const TensorMap& state, const LoadOptions& options = {},
                       const CallSite& site = PLUMB_CALLER) const;
  /// Lets a state_dict hold tensors at or under this name that the model does not have.
  void ignore_when_loading(std::string part) { ignored_parts_.push_back(std::move(part)); }
  /// The states of its random draws, in the order they were added. A state_dict leaves them out.
  const Tensors& generators() const { return generators_; }

 protected:
  /// These return what they are given, so that they can initialise a member.
  Tensor add_parameter(std::string name, Tensor tensor);
  Tensor add_buffer(std::string name, Tensor tensor);
  /// A buffer that is an int64 scalar, which a state_dict may leave out.
  Tensor add_counter(std::string name, Tensor tensor = Tensor::zeros({}, DType::int64));
  /// For dropout(), rand_like() and randn_like().
  Tensor add_generator(uint64_t seed = default_random().bits());
  /// The module's tensors become `name.TENSOR`, or keep their names if `name` is empty.
  template <std::derived_from<Module> M>
  M add_module(const std::string& name, M module) {
    adopt(name, module);
    static_cast<Module&>(module).set_name(name);
    return module;
  }
  /// Stops outer modules from prefixing the names of the tensors added so far.
  void fix_names();
  /// Names what is computed while it lives after this module. For a way to call it other than forward().
  ModuleScope scope() const { return ModuleScope(name_, names_are_fixed_); }

 private:
  enum class Role : uint8_t { parameter, buffer, counter };
  struct Entry : NamedTensor {
    Role role;
    bool name_is_fixed = false;
    bool frozen = false;
  };

  virtual Tensor forward(const Tensor& x, const Context& context) const = 0;
  Tensor add(std::string name, Tensor tensor, Role role);
  void adopt(const std::string& prefix, const Module& module);
  void set_name(const std::string& name);
  void set_frozen(std::string_view part, bool frozen);

  /// What the module that holds this copy calls it.
  std::string name_;
  bool names_are_fixed_ = false;
  std::vector<Entry> entries_;
  Tensors generators_;
  std::vector<std::string> ignored_parts_;
};

/// Holds a module of any type, sharing its weights.
class Layer : public Module {
 public:
  template <class M>
    requires(!std::same_as<M, Layer> && std::derived_from<M, Module>)
  Layer(M module)  // NOLINT(google-explicit-constructor)
      : module_(std::make_shared<const M>(add_module("", std::move(module)))) {}

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  std::shared_ptr<const Module> module_;
};

}  // namespace plumb
