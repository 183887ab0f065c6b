#include "notice.h"

#include <gmock/gmock.h>

namespace plumb {
namespace {

Cause cause_from(std::initializer_list<Notice> notices) {
  std::map<int, Notice> heard;
  for (const Notice& notice : notices) heard[notice.rank] = notice;
  return cause_of(heard, {"a", "a", "b"}, 5);
}

TEST(Notice, NamesTheRankUnlessAllFailedAlike) {
  const auto refusal = [](int rank) { return Notice::of(Notice::bad_input, rank, "no data"); };
  EXPECT_EQ(cause_from({refusal(0), refusal(1), refusal(2)}).message, "no data");
  const Cause one = cause_from({Notice::of(Notice::timeout, 0, ""), refusal(2)});
  EXPECT_EQ(one.message, "rank 2 on b: no data");
  EXPECT_TRUE(one.is_bad_input);
}

TEST(Notice, NamesTheRanksThatAreSilent) {
  const Notice waited = Notice::of(Notice::timeout, 1, "");
  EXPECT_THAT(cause_from({waited}).message, testing::StartsWith("rank 0 on a, rank 2 on b did not answer"));
  EXPECT_THAT(cause_from({Notice::of(Notice::heard_of_it, 0, ""), waited, Notice::of(Notice::timeout, 2, "")})
                  .message,
              testing::HasSubstr("all are alive"));
}

}  // namespace
}  // namespace plumb
