#pragma once

// What a program needs to write, train and run a model of its own. Workloads are in plumb/models/.

#include "plumb/core/attention.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/ctc.h"
#include "plumb/core/dlpack.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/inspect.h"
#include "plumb/core/local_response_norm.h"
#include "plumb/core/plain_recurrent.h"
#include "plumb/core/reductions.h"
#include "plumb/core/resize.h"
#include "plumb/core/tensor_file.h"
#include "plumb/data/batches.h"
#include "plumb/distributed/data_parallel.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"
#include "plumb/optim/checkpoint.h"
#include "plumb/optim/fit.h"
#include "plumb/optim/predictor.h"
