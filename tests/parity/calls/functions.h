#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "plumb/core/tensor_file.h"

namespace plumb::test {

/// A function's argument, or the list of them all. A string names a tensor, null leaves something out, and a
/// list gives a vector's values or a struct's members. {"number": "inf"} is a number that JSON lacks.
struct Argument {
  const nlohmann::json& value;
  const TensorMap& tensors;

  Argument operator[](size_t index) const;
};

using Call = std::function<Tensors(const Argument& arguments)>;

/// Every function of the API, by its name.
const std::map<std::string, Call>& functions();

}  // namespace plumb::test
