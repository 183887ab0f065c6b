#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace plumb::cpu {

std::string processor_name();

#ifdef __x86_64__
/// With every extension that kernels/CMakeLists.txt compiles those kernels for.
bool has_avx2();
bool has_avx512();
bool has_avx512_bf16();
#endif

/// The affinity mask's processors, capped by the quota of this process's control group and its parents.
int usable_processors();

/// `processors`, capped by the quotas in the /proc and /sys found under `root`. A fraction of a processor is
/// dropped, since a thread that is throttled holds up all the others.
int cap_by_quota(int processors, const std::filesystem::path& root);

/// While it lives, this thread treats denormal numbers as zero. They cost some processors a hundred cycles
/// each, and an optimiser's decaying moments end up among them.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

/// Tells the processor that this is a spin loop.
void relax();

}  // namespace plumb::cpu
