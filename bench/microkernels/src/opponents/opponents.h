#pragma once

#include "kernel_sources.h"

namespace plumb::race {

/// Another's CPU kernels, on its own threads, for float32 nodes with no epilogue.
struct Library {
  std::string name;
  std::string description;
  std::function<Contenders(const Node&)> contenders;
  bool has_bfloat16_gemm = false;
};

Library openblas(int threads);
Library eigen(int threads);
Library onednn(int threads);

}  // namespace plumb::race
