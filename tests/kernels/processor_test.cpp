#include "cpu/processor.h"

#include <fstream>
#include <gtest/gtest.h>
#include <unistd.h>

#include "cpu/free_memory.h"

namespace plumb::test {
namespace {

namespace fs = std::filesystem;

/// A made-up /proc and /sys.
class Quota : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& path, std::string_view text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }
  int threads_on_16_cores() const { return cpu::cap_by_quota(16, root_); }
  size_t free_memory() const { return cpu::free_memory(root_); }

 private:
  fs::path root_ = fs::path(::testing::TempDir()) / ("plumb-quota-" + std::to_string(getpid()));
};

TEST_F(Quota, IsAbsentWithoutControlGroups) { EXPECT_EQ(threads_on_16_cores(), 16); }

TEST_F(Quota, CapsTheThreads) {
  write("proc/self/cgroup", "0::/");
  for (const auto& [limit, threads] : {std::pair{"100000 100000", 1},
                                       {"50000 100000", 1},
                                       {"250000 100000", 2},
                                       {"6400000 100000", 16},
                                       {"max 100000", 16}}) {
    write("sys/fs/cgroup/cpu.max", limit);
    EXPECT_EQ(threads_on_16_cores(), threads) << limit;
  }
}

TEST_F(Quota, OfAParentGroupCounts) {
  write("proc/self/cgroup", "0::/pod/container");
  write("sys/fs/cgroup/pod/cpu.max", "300000 100000");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000");
  EXPECT_EQ(threads_on_16_cores(), 3);
}

TEST_F(Quota, IsReadFromVersion1Too) {
  write("proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/job");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "400000");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  EXPECT_EQ(threads_on_16_cores(), 4);
}

TEST_F(Quota, OfMemoryLeavesWhatIsNotTakenAlreadyAndCountsCachedFilesAsFree) {
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:     800 kB");
  EXPECT_EQ(free_memory(), 800 * 1024);
  write("proc/self/cgroup", "4:memory:/job\n0::/pod/container");
  write("sys/fs/cgroup/pod/container/memory.max", "max");
  write("sys/fs/cgroup/pod/memory.max", "500000");
  write("sys/fs/cgroup/pod/memory.stat", "anon_thp 7\nanon 100000\nfile 390000\nshmem_thp 9\nshmem 50000");
  EXPECT_EQ(free_memory(), 350000);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "300000");
  write("sys/fs/cgroup/memory/job/memory.stat", "rss 1\nshmem 2\ntotal_rss 20000\ntotal_shmem 30000");
  EXPECT_EQ(free_memory(), 250000);
}

}  // namespace
}  // namespace plumb::test
