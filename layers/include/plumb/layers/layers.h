#pragma once

// Every layer.

#include "plumb/layers/containers.h"
#include "plumb/layers/recurrent.h"
#include "plumb/layers/weighted.h"
#include "plumb/layers/weightless.h"
