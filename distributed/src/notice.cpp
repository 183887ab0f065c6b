#include "notice.h"

#include <algorithm>
#include <fmt/format.h>
#include <ranges>

namespace plumb {
namespace {

std::string name_of(int rank, const std::vector<std::string>& hosts) {
  return fmt::format("rank {}{}{}", rank, hosts[rank].empty() ? "" : " on ", hosts[rank]);
}

std::string silence(const std::map<int, Notice>& heard, const std::vector<std::string>& hosts,
                    double seconds) {
  constexpr size_t most_names = 8;
  std::vector<std::string> silent;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if (!heard.contains(rank)) silent.push_back(name_of(rank, hosts));
  }
  if (silent.empty()) {
    return fmt::format(
        "the ranks waited {} s for each other though all are alive; check the network between them", seconds);
  }
  if (const size_t count = silent.size(); count > most_names) {
    silent.resize(most_names);
    silent.push_back(fmt::format("and {} more", count - most_names));
  }
  return fmt::format("{} did not answer within {} s; if that is only slowness, raise the timeout",
                     fmt::join(silent, ", "), seconds);
}

}  // namespace

Notice Notice::of(Kind kind, int rank, std::string_view message) {
  Notice notice{kind, rank};
  message.copy(notice.message.data(), notice.message.size() - 1);
  return notice;
}

Cause cause_of(const std::map<int, Notice>& heard, const std::vector<std::string>& hosts,
               double timeout_seconds) {
  const auto notices = std::views::values(heard);
  const Notice& first = *std::ranges::min_element(notices, {}, &Notice::kind);
  if (first.kind >= Notice::timeout) return {silence(heard, hosts, timeout_seconds), false};
  const bool is_common =
      heard.size() == hosts.size() &&
      std::ranges::all_of(notices, [&](const Notice& other) { return other.message == first.message; });
  return {(is_common ? "" : name_of(first.rank, hosts) + ": ") + first.message.data(),
          first.kind == Notice::bad_input};
}

}  // namespace plumb
