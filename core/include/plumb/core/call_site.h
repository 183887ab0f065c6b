#pragma once

#include <source_location>
#include <string>

// A default argument that stands for the caller's line. Plumb's own lines would tell a user nothing.
#ifdef PLUMB_OWN_SOURCE
#define PLUMB_CALLER std::source_location()
#else
#define PLUMB_CALLER std::source_location::current()
#endif

namespace plumb {

/// While it lives, an InputError on this thread names this line of the user's program. The innermost counts.
class CallSite {
 public:
  CallSite(std::source_location line) noexcept;  // NOLINT(google-explicit-constructor)
  ~CallSite();
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

  /// Such as "model.cpp:12". Empty outside any call from a user's program.
  static std::string text();

 private:
  std::source_location outer_;
};

}  // namespace plumb
