#include "eval/confusion.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

#include "cli/text.h"
#include "eval/names.h"
#include "plumb/data/decode_text.h"

namespace plumb::cli {
namespace {

std::string percentage(int64_t part, int64_t whole) {
  return whole == 0 ? ""
                    : fmt::format("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

std::vector<int64_t> Confusion::classes() const {
  std::set<int64_t> all;
  for (int64_t label = 0; label < std::ssize(names_); ++label) all.insert(label);
  for (const auto& [pair, times] : counts_) all.insert({pair.first, pair.second});
  return {all.begin(), all.end()};
}

int64_t Confusion::count(int64_t label, int64_t predicted) const {
  const auto found = counts_.find({label, predicted});
  return found == counts_.end() ? 0 : found->second;
}

void Confusion::print() const {
  constexpr size_t most_in_matrix = 12;
  if (const std::vector<int64_t> all = classes(); all.size() <= most_in_matrix) return print_matrix(all);
  print_pairs();
}

void Confusion::print_matrix(const std::vector<int64_t>& shown) const {
  // Long names would not fit side by side, so their numbers stand for them.
  constexpr size_t room_for_names = 50;
  size_t letters = 0;
  for (const std::string& name : names_) letters += name.size();
  const bool by_number = letters > room_for_names;

  std::vector<Row> rows(1 + shown.size());
  rows[0].emplace_back("label \\ predicted");
  for (size_t place = 0; place < shown.size(); ++place) {
    const int64_t label = shown[place];
    const std::string name = printable(class_name(names_, label));
    rows[0].push_back(by_number ? std::to_string(label) : name);
    Row& row = rows[1 + place];
    row.push_back(by_number && name != std::to_string(label) ? fmt::format("{} {}", label, name) : name);
    int64_t total = 0;
    for (const int64_t predicted : shown) {
      total += count(label, predicted);
      row.push_back(std::to_string(count(label, predicted)));
    }
    row.push_back(percentage(count(label, label), total));
  }
  rows[0].emplace_back("recall");
  fmt::print("\n");
  print_table("l" + std::string(shown.size() + 1, 'r'), rows);
}

void Confusion::print_pairs() const {
  constexpr size_t most_pairs = 10;
  struct Mistake {
    int64_t times, label, predicted;
  };
  std::vector<Mistake> mistakes;
  std::map<int64_t, int64_t> totals;
  for (const auto& [pair, times] : counts_) {
    totals[pair.first] += times;
    if (pair.first != pair.second) mistakes.push_back({times, pair.first, pair.second});
  }
  if (mistakes.empty()) return;
  std::ranges::stable_sort(mistakes, std::greater(), &Mistake::times);
  mistakes.resize(std::min(mistakes.size(), most_pairs));

  std::vector<Row> rows{{"times", "of the label", "label", "predicted"}};
  for (const auto& [times, label, predicted] : mistakes) {
    rows.push_back({with_commas(times), percentage(times, totals[label]),
                    printable(class_name(names_, label)), printable(class_name(names_, predicted))});
  }
  fmt::print("\nmost often confused:\n");
  print_table("rrll", rows);
}

void Confusion::write_csv(const AppendBytes& append) const {
  const std::vector<int64_t> all = classes();
  std::string line = corner;
  for (const int64_t predicted : all) line += "," + csv_cell(class_name(names_, predicted));
  append(line + '\n');
  for (const int64_t label : all) {
    line = csv_cell(class_name(names_, label));
    for (const int64_t predicted : all) line += "," + std::to_string(count(label, predicted));
    append(line + '\n');
  }
}

}  // namespace plumb::cli
