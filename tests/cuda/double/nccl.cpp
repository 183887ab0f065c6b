#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fmt/core.h>
#include <fstream>
#include <thread>
#include <unistd.h>

#include "cuda/double/frame.h"
#include "cuda/nccl_api.h"

// The ranks are processes on one machine, which pass their values through files in the temporary folder.

namespace fs = std::filesystem;

struct plumb::cuda::Nccl::Communicator {
  std::string prefix;
  int ranks, rank;
  int64_t sums = 0;
  int64_t calls = 0;

  fs::path file_of(int64_t number, int owner) const {
    return fs::temp_directory_path() / fmt::format("{}-{}-{}", prefix, number, owner);
  }
};

#if __has_include(<nccl.h>)
#include <nccl.h>
static_assert(sizeof(ncclUniqueId) == sizeof(plumb::cuda::Nccl::UniqueId) &&
              sizeof(ncclResult_t) == sizeof(int));
static_assert(ncclFloat32 == plumb::cuda::Nccl::float32 && ncclSum == plumb::cuda::Nccl::sum &&
              ncclSuccess == plumb::cuda::Nccl::success);
#endif

namespace plumb::test::gpu {
namespace {

using cuda::Nccl;
constexpr int invalid_argument = 4;

void make_id(Nccl::UniqueId* id) {
  *id = {};
  fmt::format_to(id->bytes.data(), "plumb-nccl-{}", getpid());
}

void make_communicator(Nccl::Communicator** made, int ranks, Nccl::UniqueId id, int rank) {
  *made = new Nccl::Communicator{id.bytes.data(), ranks, rank};
}

/// `call` counts the host's calls, so a replay repeats the number of its capture.
void add_up(Nccl::Communicator& team, int64_t call, const float* from, float* to, size_t count) {
  const auto bytes = static_cast<std::streamsize>((count + 1) * sizeof(float));
  const int64_t number = team.sums++;
  // A copy, since the system cannot read device memory either.
  std::vector<float> values(from, from + count);
  values.push_back(static_cast<float>(call));
  const fs::path own = team.file_of(number, team.rank);
  std::ofstream(own.string() + ".tmp").write(reinterpret_cast<const char*>(values.data()), bytes);
  fs::rename(own.string() + ".tmp", own);

  std::fill_n(to, count, 0.0F);
  for (int rank = 0; rank < team.ranks; ++rank) {
    const fs::path file = team.file_of(number, rank);
    while (!fs::exists(file)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    require(fs::file_size(file) == values.size() * sizeof(float), invalid_argument,
            "the ranks' sums differ in size");
    std::ifstream(file).read(reinterpret_cast<char*>(values.data()), bytes);
    require(values.back() == static_cast<float>(call), invalid_argument,
            "the ranks did not capture together");
    for (size_t i = 0; i < count; ++i) to[i] += values[i];
  }
}

void all_reduce(const void* from, void* to, size_t count, int type, int op, Nccl::Communicator* team,
                cudaStream_t stream) {
  require(type == Nccl::float32 && op == Nccl::sum, invalid_argument, "only float32 is added up");
  require_on_device(from, count * sizeof(float), sizeof(float), invalid_argument, "the values");
  require_on_device(to, count * sizeof(float), sizeof(float), invalid_argument, "the sums");
  submit(stream, invalid_argument, [=, call = team->calls++] {
    add_up(*team, call, static_cast<const float*>(from), static_cast<float*>(to), count);
  });
}

void tell_no_error(Nccl::Communicator* /*team*/, int* status) { *status = Nccl::success; }
void abort_communicator(Nccl::Communicator* team) { delete team; }

Nccl make_table() {
  Nccl table{};
  implement<make_id>(table.ncclGetUniqueId);
  implement<make_communicator>(table.ncclCommInitRank);
  implement<all_reduce>(table.ncclAllReduce);
  implement<tell_no_error>(table.ncclCommGetAsyncError);
  implement<abort_communicator>(table.ncclCommAbort);
  table.ncclGetErrorString = [](int) { return "refused"; };
  table.ncclGetLastError = [](Nccl::Communicator*) { return last_reason(); };
  return table;
}

}  // namespace
}  // namespace plumb::test::gpu

const plumb::cuda::Nccl& plumb::cuda::nccl() {
  static const Nccl table = test::gpu::make_table();
  return table;
}
