#include "cpu/processor.h"

#include <algorithm>
#include <fstream>
#include <sched.h>
#include <thread>

#include "cpu/control_groups.h"

namespace plumb::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t flush_bits = 0x8040;  // MXCSR: flush to zero, denormals are zero
uint64_t floating_point_mode() { return __builtin_ia32_stmxcsr(); }
void set_floating_point_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
void spin_hint() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t flush_bits = 1 << 24;  // FPCR.FZ
uint64_t floating_point_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_floating_point_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void spin_hint() { asm volatile("yield"); }
#else
#error "Plumb's CPU kernels are written for x86-64 and AArch64"
#endif

/// Version 2 has both numbers in cpu.max. No limit is "max" or -1, and either leaves the quota under 1.
int64_t cap_by_group(int64_t processors, const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::clamp<int64_t>(quota / period, 1, processors) : processors;
}

}  // namespace

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name") && line.find(": ") != std::string::npos)
      return line.substr(line.find(": ") + 2);
  }
  return "CPU";
}

#ifdef __x86_64__
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq");
}

bool has_avx512_bf16() {
  return has_avx512() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16");
}
#endif

int cap_by_quota(int processors, const std::filesystem::path& root) {
  int64_t capped = processors;
  for (const std::filesystem::path& group : control_groups("cpu", root)) capped = cap_by_group(capped, group);
  return static_cast<int>(capped);
}

int usable_processors() {
  cpu_set_t mask;
  const bool masked = sched_getaffinity(0, sizeof(mask), &mask) == 0;
  return cap_by_quota(
      masked ? CPU_COUNT(&mask) : static_cast<int>(std::max(1U, std::thread::hardware_concurrency())), "/");
}

FlushDenormals::FlushDenormals() : saved_mode_(floating_point_mode()) {
  set_floating_point_mode(saved_mode_ | flush_bits);
}

FlushDenormals::~FlushDenormals() { set_floating_point_mode(saved_mode_); }

void relax() { spin_hint(); }

}  // namespace plumb::cpu
