#include <algorithm>
#include <nlohmann/json.hpp>

#include "results.h"

namespace plumb::race {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Race& race, const Entry& entry, const Ceilings& ceilings) {
  Json json{{"team", entry.source}, {"kernel", entry.kernel}, {"status", entry.fault ? "wrong" : "ok"}};
  if (entry.fault) {
    json["reason"] = *entry.fault;
    return json;
  }
  const auto [low, high] = std::ranges::minmax(entry.seconds);
  json["chosen"] = &entry == race.chosen();
  json["seconds"] = {
      {"median", entry.median()}, {"low", low}, {"high", high}, {"repetitions", entry.seconds}};
  json["gflop_per_s"] = race.flop_rate(entry) / 1e9;
  json["gb_per_s"] = race.byte_rate(entry) / 1e9;
  json["gemm_share"] = race.flop_rate(entry) / ceilings.flops;
  json["memory_share"] = race.byte_rate(entry) / ceilings.bytes;
  return json;
}

Json json_of(const Race& race, const Ceilings& ceilings) {
  const Problem& problem = race.problem;
  Json json{{"family", problem.family}, {"node", problem.label},         {"source", problem.source},
            {"count", problem.count},   {"flops", problem.node.flops()}, {"bytes", problem.bytes()}};
  json["status"] = !race.left_out ? "raced" : race.failed ? "failed" : "left_out";
  if (race.left_out) {
    json["reason"] = *race.left_out;
  } else {
    json["check"] = race.sampled ? "sampled" : "whole";
  }
  json["kernels"] = Json::array();
  for (const Entry& entry : race.entries) json["kernels"].push_back(json_of(race, entry, ceilings));
  return json;
}

}  // namespace

std::string to_json(const Results& results) {
  const auto& [options, sources, ceilings, races] = results;
  Json json{{"precision", name_of(options.precision)},
            {"threads", options.threads},
            {"caches", options.cold ? "cold" : "warm"}};
  for (const KernelSource& source : sources) json["teams"][source.name] = source.description;
  json["ceilings"] = {
      {"gflop_per_s", ceilings.flops / 1e9}, {"gemm", ceilings.gemm}, {"gb_per_s", ceilings.bytes / 1e9}};
  json["ratios"] = Json::array();
  for (const auto& [family, opponent, shapes, chosen, fastest, worst] : results.ratios()) {
    json["ratios"].push_back({{"family", family},
                              {"opponent", opponent},
                              {"shapes", shapes},
                              {"chosen", chosen},
                              {"fastest", fastest},
                              {"worst", worst}});
  }
  for (const Race& race : races) json["shapes"].push_back(json_of(race, ceilings));
  // A file's name need not be UTF-8.
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace plumb::race
