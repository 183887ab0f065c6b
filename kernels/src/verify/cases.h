#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "plumb/core/random.h"

// The one table of op cases. A row added here is checked on every device, by the tests and `plumb verify`.

namespace plumb::verify {

struct Input {
  enum Role : uint8_t {
    /// Its gradient is taken.
    variable,
    fixed,
    /// A real tensor, which the function may change.
    state,
  };

  Input as(Role other) const { return {make, other}; }

  std::function<Tensor(Random&)> make;
  Role role;
};

Input normal(const Shape& shape, double deviation = 1);
Input uniform(const Shape& shape, double low, double high);
/// Scaled so that a product over all its axes but the first keeps values near 1.
Input weights(const Shape& shape);
Input indices(const Shape& shape, int64_t limit);
Input given(const Tensor& tensor);
/// An optional operand, left out.
Input absent();

struct Case {
  /// Letters, digits and underscores, as in a test's name.
  std::string name;
  std::vector<Input> inputs;
  StepFunction function;

  /// Whether it has so few values that it is quick even under a sanitizer.
  bool is_small() const;
  friend std::ostream& operator<<(std::ostream& out, const Case& row) { return out << row.name; }
};

class Cases {
 public:
  using Function = std::function<Tensor(const Tensors&)>;

  void add(std::string name, std::vector<Input> inputs, Function function);
  void add_with_results(std::string name, std::vector<Input> inputs, StepFunction function);
  const std::vector<Case>& rows() const { return rows_; }

 private:
  std::vector<Case> rows_;
};

/// Such as "2x3x5", for a name.
std::string label(const Shape& shape);
/// From `low` to `high`, both included.
int64_t between(Random& random, int64_t low, int64_t high);

void add_elementwise_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_indexing_cases(Cases& cases);
void add_product_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_layer_cases(Cases& cases);
void add_loss_cases(Cases& cases);
void add_ctc_cases(Cases& cases);
void add_resample_cases(Cases& cases);
void add_recurrent_cases(Cases& cases);
void add_plain_recurrent_cases(Cases& cases);
void add_update_cases(Cases& cases);
void add_fusion_cases(Cases& cases);
void add_cases_between_products(Cases& cases);
void add_batching_cases(Cases& cases);

/// Those that every device has kernels for.
std::vector<Case> all_cases();
/// Those and, for a device with memory of its own, the cases of gathering batches there.
std::vector<Case> cases_for(const Device& device);

}  // namespace plumb::verify
