// Stands in for libcuda.so.1 and libnvidia-ml.so.1. Three GPUs keep their state in files: see fake_nvidia.py.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  gpus = 3,
  success = 0,
  invalid = 2,
  not_supported = 3,
  no_permission = 4,
  not_found = 6,
  too_small = 7
};
// In NVML's order. No real machine has this PCI domain.
static const char* const addresses[gpus] = {"FA4E:01:00.0", "FA4E:02:00.0", "FA4E:03:00.0"};
static const char* const uuids[gpus] = {"GPU-aaaa-1111", "GPU-bbbb-2222", "GPU-cccc-3333"};
// The last is the fastest, which CUDA puts first unless it is told otherwise.
static const int fastest_first[gpus] = {2, 0, 1};
static const int partitioned = 1;

typedef const char* const* Handle;

static FILE* open_state(Handle gpu, const char* name, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d/%s", getenv("FAKE_NVIDIA"), (int)(gpu - addresses), name);
  return fopen(path, mode);
}

// The last line of a file is what holds, so that no reader sees half a change.
static int read_state(Handle gpu, const char* name, char value[64]) {
  FILE* file = open_state(gpu, name, "r");
  value[0] = 0;
  if (!file) return 0;
  while (fscanf(file, "%63s", value) == 1) {
  }
  fclose(file);
  return value[0] != 0;
}

static int change_state(Handle gpu, const char* name, unsigned value) {
  char refused[64];
  if (read_state(gpu, "refuse", refused) && (!strcmp(refused, "all") || value == (unsigned)atoi(refused))) {
    return no_permission;
  }
  FILE* file = open_state(gpu, name, "a");
  fprintf(file, "%u\n", value);
  fclose(file);
  return success;
}

static int named_gpu(const char* name) {
  const char* order = getenv("CUDA_DEVICE_ORDER");
  if (!strcmp(name, "MIG-dddd-4444")) return partitioned;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    if (!strncmp(name, uuids[gpu], strlen(name))) return gpu;
    if (name[0] == '0' + gpu) return order && !strcmp(order, "PCI_BUS_ID") ? gpu : fastest_first[gpu];
  }
  return -1;
}

int cuInit(unsigned flags) { return (int)flags; }

int cuDeviceGet(int* device, int ordinal) {
  char visible[256];
  snprintf(visible, sizeof visible, "%s", getenv("CUDA_VISIBLE_DEVICES"));
  for (char* name = strtok(visible, ","); name && (*device = named_gpu(name)) >= 0; name = strtok(0, ",")) {
    if (ordinal-- == 0) return success;
  }
  return 101;
}

int cuDeviceGetPCIBusId(char* address, int size, int device) {
  snprintf(address, size, "%s", addresses[device]);
  return success;
}

int nvmlInitWithFlags(unsigned flags) { return (int)flags; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, Handle* gpu) {
  for (*gpu = addresses; *gpu < addresses + gpus; ++*gpu) {
    if (!strcmp(address, **gpu)) return success;
  }
  return not_found;
}

int nvmlDeviceGetName(Handle gpu, char* name, unsigned size) {
  snprintf(name, size, "Fake %d", (int)(gpu - addresses));
  return success;
}

int nvmlDeviceGetMigMode(Handle gpu, unsigned* now, unsigned* pending) {
  *now = *pending = 1;
  return gpu == addresses + partitioned ? success : not_supported;
}

int nvmlDeviceGetTotalEnergyConsumption(Handle gpu, unsigned long long* millijoules) {
  char value[64];
  struct timespec now;
  if (!read_state(gpu, "energy", value)) return not_supported;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *millijoules =
      strcmp(value, "ticking") ? strtoull(value, 0, 10) : now.tv_sec * 100000ULL + now.tv_nsec / 10000;
  return strcmp(value, "denied") ? success : no_permission;
}

int nvmlDeviceGetUtilizationRates(Handle gpu, unsigned percent[2]) {
  percent[0] = 40;
  percent[1] = 10;
  return gpu == addresses + partitioned ? not_supported : success;
}

int nvmlDeviceGetPowerManagementLimitConstraints(Handle gpu, unsigned* least, unsigned* most) {
  *least = 100000;
  *most = 400000;
  return gpu ? success : invalid;
}

int nvmlDeviceGetPowerManagementLimit(Handle gpu, unsigned* milliwatts) {
  char value[64];
  read_state(gpu, "limit", value);
  *milliwatts = atoi(value);
  return success;
}

int nvmlDeviceSetPowerManagementLimit(Handle gpu, unsigned milliwatts) {
  return milliwatts < 100000 || milliwatts > 400000 ? invalid : change_state(gpu, "limit", milliwatts);
}

static int list(const unsigned* values, unsigned size, unsigned* count, unsigned* into) {
  const unsigned room = *count;
  *count = size;
  if (room < size) return too_small;
  memcpy(into, values, size * sizeof *values);
  return success;
}

int nvmlDeviceGetSupportedMemoryClocks(Handle gpu, unsigned* count, unsigned* megahertz) {
  return gpu ? list((unsigned[]){2600, 800}, 2, count, megahertz) : invalid;
}

int nvmlDeviceGetSupportedGraphicsClocks(Handle gpu, unsigned memory, unsigned* count, unsigned* megahertz) {
  return gpu && memory == 2600 ? list((unsigned[]){1800, 1200, 600, 300}, 4, count, megahertz) : not_found;
}

int nvmlDeviceSetGpuLockedClocks(Handle gpu, unsigned least, unsigned most) {
  return least == 300 ? change_state(gpu, "clock", most) : invalid;
}

int nvmlDeviceResetGpuLockedClocks(Handle gpu) { return change_state(gpu, "clock", 0); }
