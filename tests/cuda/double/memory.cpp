#include <algorithm>
#include <cstring>
#include <fmt/core.h>
#include <map>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "cuda/double/double.h"
#include "cuda/double/frame.h"

namespace plumb::test::gpu {
namespace {

constexpr size_t address_space = size_t{16} << 30;
constexpr int64_t block_alignment = 256;
constexpr char poison = '\xff';
constexpr char fence = '\xfe';

/// Sizes by address.
using Blocks = std::map<const char*, size_t>;

bool holds(const Blocks& blocks, const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  auto block = blocks.upper_bound(first);
  if (block == blocks.begin()) return false;
  --block;
  return first + bytes <= block->first + block->second;
}

/// One range of addresses, so that one protection key shuts the host out of it.
struct Heap {
  Heap() {
    if (key >= 0) pkey_mprotect(base, address_space, PROT_READ | PROT_WRITE, key);
  }

  char* base = static_cast<char*>(mmap(nullptr, address_space, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  size_t used = 0;
  Blocks device, pinned;
};

Heap& heap() {
  // Never destroyed, since static tensors are freed late.
  static Heap& the_heap = *new Heap;
  return the_heap;
}

/// A block and the fence after it.
size_t extent_of(size_t bytes) { return round_up(bytes, block_alignment) + block_alignment; }

size_t free_bytes() { return machine().memory_bytes - std::min(machine().memory_bytes, heap().used); }

void allocate(void** address, size_t bytes) {
  forbid_in_capture("cudaMalloc", cudaErrorStreamCaptureUnsupported);
  size_t offset = 0;
  for (const auto& [start, size] : heap().device) {
    if (heap().base + offset + extent_of(bytes) <= start) break;
    offset = start - heap().base + extent_of(size);
  }
  require(bytes <= free_bytes() && offset + extent_of(bytes) <= address_space, cudaErrorMemoryAllocation,
          "out of memory");
  char* block = heap().base + offset;
  const DeviceAccess access;
  ASAN_UNPOISON_MEMORY_REGION(block, extent_of(bytes));
  scribble(block, bytes);
  std::memset(block + bytes, fence, extent_of(bytes) - bytes);
  ASAN_POISON_MEMORY_REGION(block + bytes, extent_of(bytes) - bytes);
  heap().device[block] = bytes;
  heap().used += bytes;
  ++counters().allocations;
  *address = block;
}

void release(void* address) {
  forbid_in_capture("cudaFree", cudaErrorStreamCaptureUnsupported);
  if (address == nullptr) return;
  finish_all_streams();
  const auto entry = heap().device.extract(static_cast<char*>(address));
  require(!entry.empty(), cudaErrorInvalidValue, "cudaFree of what cudaMalloc did not return");
  const char* block = entry.key();
  const size_t bytes = entry.mapped();
  const DeviceAccess access;
  ASAN_UNPOISON_MEMORY_REGION(block, extent_of(bytes));
  if (!std::all_of(block + bytes, block + extent_of(bytes), [](char byte) { return byte == fence; })) {
    // Nobody looks at the status of a call in a destructor.
    fmt::print(stderr, "something wrote past the end of a device allocation of {} bytes\n", bytes);
    std::abort();
  }
  ASAN_POISON_MEMORY_REGION(block, extent_of(bytes));
  heap().used -= bytes;
}

void allocate_pinned(void** address, size_t bytes) {
  forbid_in_capture("cudaMallocHost", cudaErrorStreamCaptureUnsupported);
  char* block = new char[bytes];
  heap().pinned[block] = bytes;
  ++counters().allocations;
  *address = block;
}

void release_pinned(void* address) {
  forbid_in_capture("cudaFreeHost", cudaErrorStreamCaptureUnsupported);
  finish_all_streams();
  require(heap().pinned.erase(static_cast<char*>(address)) == 1, cudaErrorInvalidValue,
          "cudaFreeHost of what cudaMallocHost did not return");
  delete[] static_cast<char*>(address);
}

void get_memory_info(size_t* free, size_t* total) {
  *free = free_bytes();
  *total = machine().memory_bytes;
}

enum class Place : uint8_t { device, pinned, pageable };

Place place_of(const void* address, size_t bytes) {
  if (address < heap().base || address >= heap().base + address_space)
    return holds(heap().pinned, address, bytes) ? Place::pinned : Place::pageable;
  require_on_device(address, bytes, 1, cudaErrorInvalidValue, "one side of a copy");
  return Place::device;
}

void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return;
  const Place target = place_of(to, bytes);
  const Place source = place_of(from, bytes);
  const cudaMemcpyKind from_device =
      target == Place::device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  const cudaMemcpyKind from_host = target == Place::device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
  require(kind == cudaMemcpyDefault || kind == (source == Place::device ? from_device : from_host),
          cudaErrorInvalidValue, "a copy's kind does not match its pointers");
  const auto* first = static_cast<const char*>(from);
  require(to >= first + bytes || static_cast<char*>(to) + bytes <= first, cudaErrorInvalidValue,
          "the two sides of a copy overlap");
  if (source == Place::pageable || target == Place::pageable)
    forbid_in_capture("a copy with pageable memory", cudaErrorStreamCaptureUnsupported);
  if (source == Place::pageable) {
    submit(stream, cudaErrorInvalidValue,
           [to, staged = std::string(first, bytes)] { staged.copy(static_cast<char*>(to), staged.size()); });
  } else {
    // Even one to pageable memory is deferred: the runtime does not promise that it is done on return.
    submit(stream, cudaErrorInvalidValue, [=] { std::memcpy(to, from, bytes); });
  }
}

void fill(void* address, int value, size_t bytes, cudaStream_t stream) {
  require_on_device(address, bytes, 1, cudaErrorInvalidValue, "the target of cudaMemsetAsync");
  submit(stream, cudaErrorInvalidValue, [=] { std::memset(address, value, bytes); });
}

thread_local int open_accesses = 0;

}  // namespace

DeviceAccess::DeviceAccess() {
  if (open_accesses++ == 0 && guards_device_memory()) pkey_set(heap().key, 0);
}

DeviceAccess::~DeviceAccess() {
  if (--open_accesses == 0 && guards_device_memory()) pkey_set(heap().key, PKEY_DISABLE_ACCESS);
}

bool guards_device_memory() { return heap().key >= 0; }

void require_on_device(const void* address, size_t bytes, size_t alignment, int status,
                       std::string_view name) {
  if (bytes == 0) return;
  if (!holds(heap().device, address, bytes))
    throw Refusal{status, fmt::format("the {} bytes of {} are not in one device allocation", bytes, name)};
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0)
    throw Refusal{status, fmt::format("{} is not aligned to {} bytes", name, alignment)};
}

void scribble(void* address, size_t bytes) { std::fill_n(static_cast<char*>(address), bytes, poison); }

void add_memory(cuda::Runtime& table) {
  implement<allocate>(table.cudaMalloc);
  implement<release>(table.cudaFree);
  implement<allocate_pinned>(table.cudaMallocHost);
  implement<release_pinned>(table.cudaFreeHost);
  implement<get_memory_info>(table.cudaMemGetInfo);
  implement<copy>(table.cudaMemcpyAsync);
  implement<fill>(table.cudaMemsetAsync);
}

}  // namespace plumb::test::gpu
