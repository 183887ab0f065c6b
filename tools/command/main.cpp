#include "cli/exit_status.h"
#include "commands.h"

int main(int argc, char** argv) {
  return plumb::cli::exit_status_of("plumb", [&] { plumb::cli::run_command_line({argv + 1, argv + argc}); });
}
