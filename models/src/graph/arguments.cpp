#include "graph/arguments.h"

#include <algorithm>
#include <fmt/format.h>
#include <limits>

#include "graph/members.h"

namespace plumb::graph {

void Frame::count_up_to(int64_t count) {
  constexpr int64_t most = int64_t{1} << 24;
  if (count > most - counted) {
    throw InputError(
        fmt::format("the ranges that arange, one_hot and tril make may have {} values in all", most));
  }
  counted += std::max<int64_t>(count, 0);
}

void Argument::refuse(std::string_view wanted) const {
  throw InputError(fmt::format("expected {}, not {}", wanted, json.brief()));
}

size_t Argument::size(size_t most) const {
  const auto* list = json.as<Json::List>();
  if (list == nullptr || list->size() > most) refuse(fmt::format("a list of at most {}", most));
  return list->size();
}

Argument Argument::operator[](size_t index) const {
  static const Json left_out;
  const auto* list = json.as<Json::List>();
  if (list == nullptr) refuse("a list");
  return {index < list->size() ? (*list)[index] : left_out, frame};
}

Tensor Argument::tensor() const {
  if (!is_name()) refuse("the name of a tensor");
  return frame.find(*json.as<std::string>());
}

Number Argument::number() const {
  if (json.whole) return *json.whole;
  if (const auto* real = json.as<double>()) return *real;
  if (const auto* truth = json.as<bool>()) return *truth ? 1 : 0;
  if (json.as<Json::Object>() == nullptr) refuse("a number");
  const Members object(json, {"number", "rows", "plus"});
  if (object.has("number")) {
    using Limits = std::numeric_limits<double>;
    const size_t choice = Argument{Members(json, {"number"})["number"], frame}.choice({"inf", "-inf", "nan"});
    return std::array{Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}[choice];
  }
  const int64_t factor = object.whole("rows", -Shape::max_values, Shape::max_values);
  const int64_t plus = object.has("plus") ? object.whole("plus", -Shape::max_values, Shape::max_values) : 0;
  if (std::abs(factor) > Shape::max_values / frame.rows)
    throw InputError(fmt::format("{} times {} rows is more than 2^40", factor, frame.rows));
  return factor * frame.rows + plus;
}

int64_t Argument::whole() const {
  if (json.whole) return *json.whole;
  if (json.as<Json::Object>() == nullptr || !number().is_integer()) refuse("a whole number");
  return number().integer();
}

int Argument::axis() const {
  if (!json.whole || *json.whole < -Shape::max_rank || *json.whole > Shape::max_rank) refuse("an axis");
  return static_cast<int>(*json.whole);
}

bool Argument::flag() const {
  if (json.as<bool>() == nullptr) refuse("true or false");
  return *json.as<bool>();
}

size_t Argument::choice(std::initializer_list<std::string_view> names) const {
  const auto* found = is_name() ? std::ranges::find(names, *json.as<std::string>()) : names.end();
  if (found == names.end()) refuse(fmt::format("one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

}  // namespace plumb::graph
