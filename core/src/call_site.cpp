// Where in the user's program and model this thread is, for errors to say.

#include "plumb/core/call_site.h"

#include <fmt/core.h>
#include <utility>

#include "plumb/core/error.h"
#include "plumb/core/inspect.h"

namespace plumb {
namespace {

thread_local std::source_location innermost;

Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

Origin inside(std::string_view name, bool is_whole) {
  Origin origin = current_origin();
  if (is_whole) origin.module.clear();
  if (!origin.module.empty() && !name.empty()) origin.module += '.';
  origin.module += name;
  return origin;
}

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

std::string Origin::text() const {
  return module.empty() ? "" : fmt::format(" in {}{}", module, is_gradient ? "'s gradient" : "");
}

ModuleScope::ModuleScope(std::string_view name, bool is_whole) : ModuleScope(inside(name, is_whole)) {}
ModuleScope::ModuleScope(Origin origin) : outer_(std::exchange(current_origin(), std::move(origin))) {}
ModuleScope::~ModuleScope() { current_origin() = std::move(outer_); }
const Origin& ModuleScope::origin() { return current_origin(); }

InputError::InputError(const std::string& message) : Error(with_call_site(message)) {}

}  // namespace plumb
