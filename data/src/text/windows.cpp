#include "text/windows.h"

#include <cmath>

#include "memory_limit.h"
#include "readers.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// Adds the windows to `windows`, and returns their numbers. What is left at the end is dropped.
std::vector<int64_t> add_windows(const Corpus& corpus, std::span<const int64_t> texts, int64_t stride,
                                 int64_t length, Corpus& windows) {
  std::vector<int64_t> numbers;
  std::vector<int32_t> window;
  for (const int64_t text : texts) {
    for (const int32_t id : corpus.text(text)) {
      window.push_back(id);
      if (std::ssize(window) < length) continue;
      numbers.push_back(windows.size());
      windows.add(window);
      window.erase(window.begin(), window.begin() + stride);
    }
  }
  return numbers;
}

std::vector<int64_t> take_last_share(std::vector<int64_t>& windows, double share) {
  const int64_t count = std::max<int64_t>(1, std::llround(share * static_cast<double>(windows.size())));
  const std::vector<int64_t> taken(windows.end() - std::min(count, std::ssize(windows)), windows.end());
  windows.resize(windows.size() - taken.size());
  return taken;
}

}  // namespace

Texts cut_into_windows(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                       std::vector<std::string>& notices) {
  const int64_t stride = options.format.input[0];
  const int64_t length =
      stride + (options.format.has_target && options.texts.token_labels == TokenLabels::next ? 1 : 0);
  // The ids are held twice at most, and each window has its own allocation and place in some lists.
  constexpr int64_t bytes_beside_ids = 112;
  const int64_t most = texts.corpus.length() / stride;
  naming(path, [&] {
    require_memory(most * (2 * length * sizeof(int32_t) + bytes_beside_ids), options.memory, /*copies=*/1);
  });
  Texts windows{.corpus = texts.corpus.without_texts()};
  windows.corpus.reserve(most * length);
  const auto cut = [&](std::span<const int64_t> part, std::string_view name) {
    std::vector<int64_t> numbers = add_windows(texts.corpus, part, stride, length, windows.corpus);
    if (numbers.empty() && !part.empty()) {
      int64_t tokens = 0;
      for (const int64_t text : part) tokens += std::ssize(texts.corpus.text(text));
      reject(path, "its {} part has {}, so it is shorter than one window of {}", name,
             counted(tokens, "token"), length);
    }
    return numbers;
  };
  // In a fixed disorder, so that the end is a fair sample even of texts that are sorted by class.
  std::vector<int64_t> order = texts.split.train;
  shuffle_fixed(order);
  Split& split = windows.split;
  split = {cut(order, "training"), cut(texts.split.validation, "validation"), cut(texts.split.test, "test")};
  if (options.test_only) return windows;

  const size_t all = split.train.size();
  if (options.validation > 0 && !split.validation.empty())
    notices.push_back(path.string() + " has a validation part of its own, so no other is held out");
  const bool has_own_parts = !split.test.empty() || !split.validation.empty();
  // Models of bytes and characters are by custom judged on a validation part alone.
  const bool is_spelled = token_kind(options).value_or(TokenKind::words) != TokenKind::words;
  const double share = options.validation > 0 ? options.validation : options.texts.usual_validation;
  if (!has_own_parts && is_spelled && share > 0) {
    split.validation = take_last_share(split.train, share);
    notices.push_back(
        fmt::format("{}: the last {} of its {} windows are held out for validation (see --validation)",
                    path.string(), split.validation.size(), all));
  } else if (!has_own_parts && !is_spelled) {
    split.test = take_last_share(split.train, test_share);
    notices.push_back(fmt::format("{} has no test part, so the last {} of its {} windows are held out as one",
                                  path.string(), split.test.size(), all));
  }
  if (options.validation > 0 && split.validation.empty())
    split.validation = take_last_share(split.train, options.validation);
  if (split.train.empty()) reject(path, "too few windows of {} tokens ({}) to hold any out", length, all);
  return windows;
}

}  // namespace plumb
