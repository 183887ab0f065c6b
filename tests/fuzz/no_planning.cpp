#include <cstdlib>

#include "plumb/core/plan.h"

// A graph file is traced, but no parser runs an op. The real one would bring in every pass.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is the real one's
plumb::Plan plumb::make_plan(Graph /*graph*/, const Target& /*target*/) { std::abort(); }
