#include "plumb/core/call_site.h"

#include <fmt/core.h>

#include "plumb/core/error.h"
#include "plumb/core/inspect.h"

namespace plumb {
namespace {

thread_local std::source_location innermost;

std::string with_call_site(std::string message) {
  const std::string module = ModuleScope::origin().text();
  if (message.find(module) == std::string::npos) message += "," + module;
  const std::string site = CallSite::text();
  const std::string suffix = fmt::format(" (at {})", site);
  // An error that is thrown again with more context has it already.
  return site.empty() || message.find(suffix) != std::string::npos ? message : message + suffix;
}

}  // namespace

CallSite::CallSite(std::source_location line) noexcept : outer_(innermost) {
  if (line.line() != 0) innermost = line;
}

CallSite::~CallSite() { innermost = outer_; }

std::string CallSite::text() {
  return innermost.line() == 0 ? "" : fmt::format("{}:{}", innermost.file_name(), innermost.line());
}

InputError::InputError(const std::string& message) : Error(with_call_site(message)) {}

}  // namespace plumb
