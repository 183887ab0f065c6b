#pragma once

#include <vector>

#include "plumb/core/tensor.h"

namespace plumb {

/// What a state with no names says of one parameter. Zero means that there is nothing to say.
struct ParameterNote {
  enum Scaling : uint8_t { unknown, unscaled, scaled };

  bool operator==(const ParameterNote&) const = default;
  bool is_idle() const { return missed_steps != 0 || lacks_gradient != 0; }

  /// Of its values when the state was taken.
  int64_t fingerprint = 0;
  int64_t count = 0;
  /// The optimiser's steps that left it out.
  int64_t missed_steps = 0;
  /// 1 if only other parameters have accumulated gradients.
  int64_t lacks_gradient = 0;
  /// Whether its accumulated gradient carries the loss scale.
  int64_t scaling = unknown;
};

/// The notes, as a tensor that state() shares with its caller, who may write saved ones into it at any time.
class ParameterNotes {
 public:
  explicit ParameterNotes(Tensors parameters);

  const Tensor& tensor() const { return tensor_; }
  std::vector<ParameterNote> read() const;
  void write(const std::vector<ParameterNote>& notes);
  /// With the present fingerprints and counts, unless those of another order are waiting to be refused.
  void write_for_saving(std::vector<ParameterNote> notes);
  /// Whether the caller has changed them since the last call or write(). If so, they are kept as restored.
  bool notice_restored();
  /// Whether the restored notes are of other sizes, or of the parameters' present values in another order.
  bool is_misordered() const;
  void forget_restored() { restored_.clear(); }

 private:
  Tensors parameters_;
  Tensor tensor_;
  std::vector<ParameterNote> last_seen_, restored_;
};

}  // namespace plumb
