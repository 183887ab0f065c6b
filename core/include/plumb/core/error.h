#pragma once

#include <stdexcept>
#include <string>

namespace plumb {

/// A run that failed. Everything Plumb throws on purpose is one of these.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong call or bad input: something the caller can put right. The message ends with the CallSite, if any.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message);
};

}  // namespace plumb
