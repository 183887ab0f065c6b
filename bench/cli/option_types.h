#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <fmt/format.h>
#include <optional>

#include "cli/shared_options.h"

// The kinds of option that `plumb` and `plumb-kernels` share.

namespace plumb::cli {

constexpr int64_t max_count = 1'000'000'000'000;

/// Parsed here because CLI11 reads 010 as eight, and wraps a negative seed around.
template <class Number, class Destination>
CLI::Option* add_number(CLI::App& command, const std::string& name, Destination& destination, Number low,
                        Number high, const std::string& help) {
  const auto parse = [=, &destination](const std::string& text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || !(value >= low && value <= high)) {
      throw InputError(fmt::format("{} is '{}'; it must be a {} from {} to {}", name, text,
                                   std::is_integral_v<Number> ? "whole number" : "number", low, high));
    }
    destination = value;
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("N");
}

template <class Destination>
CLI::Option* add_count(CLI::App& command, const std::string& name, Destination& destination,
                       const std::string& help) {
  return add_number(command, name, destination, int64_t{1}, max_count, help);
}

/// An empty path is refused, since it is usually a shell variable that was never set.
template <class Destination>
CLI::Option* add_path(CLI::App& command, const std::string& name, Destination& destination,
                      const std::string& help) {
  const auto parse = [name, &destination](const std::string& path) {
    if (path.empty()) throw InputError(fmt::format("{} is empty; give a path", name));
    destination = path;
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("PATH");
}

/// `names` are those of the enumeration's values, in order. The destination is one, or an optional one.
template <class Destination>
void add_choice(CLI::App& command, const std::string& name, Destination& destination,
                const std::vector<std::string_view>& names, const std::string& help) {
  using Enumeration = typename decltype(std::optional(destination))::value_type;
  const auto parse = [=, &destination](const std::string& text) {
    const auto found = std::ranges::find(names, text);
    if (found == names.end())
      throw InputError(fmt::format("{} is '{}'; use one of {}", name, text, fmt::join(names, ", ")));
    destination = static_cast<Enumeration>(found - names.begin());
  };
  command.add_option_function<std::string>(name, parse, help)
      ->type_name(fmt::format("{}", fmt::join(names, "|")));
}

inline void add_device_options(CLI::App& command, SharedOptions& shared) {
  command.add_option_function<std::string>(
      "--device", [&shared](const std::string& name) { shared.device = name; },
      "cpu, cuda or cuda:N (default: a GPU if there is a usable one)");
  command.add_option_function<std::string>(
      "--precision", [&shared](const std::string& name) { shared.precision = precision_named(name); },
      "fp32 (the default), tf32, mixed-bf16, mixed-fp16, bf16 or fp16");
  command.add_option("--kernels", shared.kernels,
                     "tuned (default), or library for plain, unfused library calls");
  add_number(command, "--threads", shared.threads, 1, CpuOptions::max_threads,
             "Threads to compute on (default: all that this process may use)")
      ->each([&shared](const std::string& /*text*/) { shared.has_threads = true; });
}

}  // namespace plumb::cli
