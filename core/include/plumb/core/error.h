#pragma once

#include <stdexcept>

namespace plumb {

/// A run that failed. Everything Plumb throws on purpose is one of these.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong call or bad input: something the caller can put right.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace plumb
