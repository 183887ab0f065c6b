#include <cstdlib>

#include "plumb/core/plan.h"

// A graph file is traced, but no parser runs an op. The real one would bring in every pass.
plumb::Plan plumb::make_plan(Graph /*graph*/, const Target& /*target*/) { std::abort(); }
