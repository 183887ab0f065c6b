#include <fmt/format.h>
#include <ostream>

#include "plumb/core/tensor.h"

namespace plumb {
namespace {

/// Past this many values, only the ends of each long axis are shown.
constexpr int64_t most_values = 1000;
constexpr int64_t shown_at_each_end = 3;

template <class T>
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : shape_(tensor.shape()), values_(tensor.to_vector<T>()) {}

  /// The `count` values from `first` on, which span the axes from `axis` on.
  std::string block(int axis, int64_t first, int64_t count) const {
    if (axis == shape_.rank()) {
      if constexpr (std::is_integral_v<T>) return fmt::format("{}", T{values_[first]});
      return fmt::format("{:.6g}", static_cast<double>(values_[first]));
    }
    const int64_t size = shape_[axis];
    const bool shortened = shape_.count() > most_values && size > 2 * shown_at_each_end;
    std::vector<std::string> parts;
    for (int64_t index = 0; index < size; ++index) {
      if (shortened && index == shown_at_each_end) {
        parts.emplace_back("...");
        index = size - shown_at_each_end;
      }
      parts.push_back(block(axis + 1, first + index * (count / size), count / size));
    }
    const int inner_axes = shape_.rank() - axis - 1;
    const std::string gap =
        inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
    return fmt::format("[{}]", fmt::join(parts, "," + gap));
  }

 private:
  Shape shape_;
  std::vector<T> values_;
};

}  // namespace

std::string Tensor::text() const {
  if (!defined()) return "undefined";
  if (is_traced()) return type().text() + " (traced, so it has no values yet)";
  const Tensor copy = clone();
  const int64_t count = shape().count();
  const std::string values =
      is_floating(dtype())        ? Printer<double>(copy.to(DType::float64)).block(0, 0, count)
      : dtype() == DType::boolean ? Printer<bool>(copy).block(0, 0, count)
                                  : Printer<int64_t>(copy.to(DType::int64)).block(0, 0, count);
  return type().text() + (shape().rank() < 2 ? " " : "\n") + values;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << tensor.text(); }

}  // namespace plumb
