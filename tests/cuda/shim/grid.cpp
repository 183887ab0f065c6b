#include "cuda/shim/grid.h"

#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <link.h>
#include <span>
#include <utility>
#include <vector>

#include "cuda/shim/fiber.h"

namespace plumb::test::shim {

Settings settings;
Index thread_index, block_index, block_size, grid_size;
void* dynamic_shared;

namespace {

/// __shared__ means thread_local, and this library has no other such variables. So the loader knows where all
/// shared memory lies.
std::span<char> find_shared_memory() {
  static thread_local char marker;
  std::span<char> found;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* result) {
        char* first = static_cast<char*>(library->dlpi_tls_data);
        for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
          if (segment.p_type == PT_TLS && first != nullptr && first <= &marker &&
              &marker < first + segment.p_memsz)
            *static_cast<std::span<char>*>(result) = {first, segment.p_memsz};
        }
        return 0;
      },
      &found);
  return found;
}

/// Threads that wait for the rest of their warp, or of their block.
struct Meeting {
  unsigned waiting = 0;
  int line = 0;
};

/// One launch. A thread gets a fiber of its own only by waiting; one that ends hands its fiber to the next.
struct Grid {
  const Program* program = nullptr;
  const void* arguments = nullptr;
  std::span<char> shared_memory{};
  size_t dynamic_bytes = 0;
  unsigned blocks_done = 0;
  /// The running thread's place in the order.
  unsigned turn = 0;
  Meeting warp{}, block{};
  bool used_a_meeting = true;
  unsigned warp_meetings = 0;
  const char* fault = nullptr;
} grid;

Fiber host;
Fiber* running = nullptr;
std::deque<Fiber> fibers;
std::vector<Fiber*> idle;
/// By turn.
std::array<Fiber*, max_block_threads> suspended{};
/// Two sets, since the first lane reaches the next meeting before the last has read this one's.
std::array<std::array<uint64_t, warp_lanes>, 2> lane_values;

struct Copy {
  void* to;
  const void* from;
};
/// By thread.
std::array<std::vector<Copy>, max_block_threads> unfinished_copies;

void switch_to(Fiber& next) {
  if (&next != running) std::exchange(running, &next)->switch_to(next);
}

/// Does not return.
void fail(const char* fault) {
  grid.fault = fault;
  switch_to(host);
}

unsigned in_order(unsigned place, Index count) {
  return settings.reverse_order ? count.x - 1 - place : place;
}

void begin_block() {
  block_index.x = in_order(grid.blocks_done, grid_size);
  // A kernel whose threads never meet has no use for shared memory, and may have very many blocks.
  if (!std::exchange(grid.used_a_meeting, false)) return;
  std::memset(grid.shared_memory.data(), 0xff, grid.shared_memory.size());
  std::fill_n(static_cast<char*>(dynamic_shared), grid.dynamic_bytes, '\xff');
}

/// Passes the turn to the next thread that can run. Returns false when the grid is done.
bool advance() {
  ++grid.turn;
  if (grid.turn % warp_lanes == 0 && grid.warp.waiting > 0) {
    if (grid.warp.waiting != warp_lanes) fail("only some lanes of a warp reach a shuffle or a vote");
    grid.warp = {};
    ++grid.warp_meetings;
    grid.turn -= warp_lanes;
  } else if (grid.turn == block_size.x) {
    grid.turn = 0;
    if (grid.block.waiting > 0) {
      if (grid.block.waiting != block_size.x) fail("only some threads of a block reach a barrier");
      grid.block = {};
    } else {
      if (++grid.blocks_done == grid_size.x) return false;
      begin_block();
    }
  }
  thread_index.x = in_order(grid.turn, block_size);
  return true;
}

void run_threads() {
  while (true) {
    grid.program->run(grid.arguments);
    if (!unfinished_copies[thread_index.x].empty()) fail("a thread ends before its copies");
    Fiber* next = advance() ? std::exchange(suspended[grid.turn], nullptr) : &host;
    if (next == nullptr) continue;
    idle.push_back(running);
    switch_to(*next);
  }
}

Fiber& idle_fiber() {
  if (idle.empty()) return fibers.emplace_back(run_threads);
  Fiber& fiber = *idle.back();
  idle.pop_back();
  return fiber;
}

void wait_at(Meeting& meeting, int line) {
  if (meeting.waiting++ > 0 && meeting.line != line) fail("threads wait for each other at different lines");
  meeting.line = line;
  grid.used_a_meeting = true;
  suspended[grid.turn] = running;
  advance();
  Fiber* next = std::exchange(suspended[grid.turn], nullptr);
  switch_to(next != nullptr ? *next : idle_fiber());
}

}  // namespace

const char* run_grid(const Program& program, unsigned blocks, unsigned threads, size_t shared_bytes,
                     const void* arguments) {
  // Of the exact size, so that AddressSanitizer sees an access past its end.
  std::vector<char> dynamic(shared_bytes);
  dynamic_shared = dynamic.data();
  grid = {&program, arguments, find_shared_memory(), shared_bytes};
  grid_size.x = blocks;
  block_size.x = threads;
  thread_index.x = in_order(0, block_size);
  begin_block();
  running = &host;
  switch_to(idle_fiber());
  if (grid.fault != nullptr) {
    suspended = {};
    unfinished_copies = {};
    idle.clear();
    fibers.clear();
  }
  return grid.fault;
}

void meet_block(int line) {
  if (!settings.skip_barriers) wait_at(grid.block, line);
}

const uint64_t* meet_warp(int line, unsigned mask, uint64_t value) {
  if (mask != 0xffffffff || block_size.x % warp_lanes != 0) fail("a shuffle or a vote is not of a full warp");
  auto& values = lane_values[grid.warp_meetings % 2];
  values[thread_index.x % warp_lanes] = value;
  wait_at(grid.warp, line);
  return values.data();
}

void start_copy(void* to, const void* from) {
  if ((std::bit_cast<uintptr_t>(to) | std::bit_cast<uintptr_t>(from)) % 16 != 0) fail("a copy is misaligned");
  std::memset(to, 0xff, 16);
  unfinished_copies[thread_index.x].push_back({to, from});
}

void finish_copies() {
  static constexpr std::array<char, 16> zeros{};
  for (const Copy& copy : unfinished_copies[thread_index.x])
    std::memcpy(copy.to, copy.from != nullptr ? copy.from : zeros.data(), zeros.size());
  unfinished_copies[thread_index.x].clear();
}

}  // namespace plumb::test::shim
