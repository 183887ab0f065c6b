#pragma once

namespace plumb::cli {

/// From now on, Ctrl-C and SIGTERM only make was_interrupted() true.
void defer_interruptions();
bool was_interrupted();
/// Ends the process by the signal that it got, which tells a shell to stop its script too.
[[noreturn]] void end_as_interrupted();

}  // namespace plumb::cli
