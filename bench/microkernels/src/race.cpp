#include "plumb/microkernels/race.h"

#include <cstdio>
#include <cstdlib>
#include <fmt/core.h>

#include "cli/exit_status.h"
#include "cli/outputs.h"
#include "plumb/core/files.h"
#include "race_runner.h"

namespace plumb {
namespace race {
namespace {

constexpr const char* json_name = "kernels.json";
constexpr const char* plot_name = "roofline.svg";

void prepare_folder(const std::filesystem::path& folder, const std::vector<std::string>& sources) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError(fmt::format("--out: cannot make the folder {}: {}", folder.string(), error.message()));
  for (const char* name : {json_name, plot_name}) {
    check_writable(folder / name);
    for (const std::string& source : sources) cli::check_output("--out", folder / name, {source});
  }
}

/// These would slow an opponent, or give it other threads than Plumb has.
void note_environment() {
  for (const char* name : {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OMP_PROC_BIND", "OMP_PLACES",
                           "OMP_THREAD_LIMIT", "OMP_DYNAMIC"}) {
    if (std::getenv(name) != nullptr)
      fmt::print(stderr, "note: {} is set, which may make the race unfair\n", name);
  }
}

void fail_on_faults(const std::vector<Race>& races) {
  std::vector<std::string> faults;
  for (const Race& race : races) {
    if (race.failed) faults.push_back(fmt::format("{} failed: {}", race.problem.label, *race.left_out));
    for (const Entry& entry : race.entries) {
      if (entry.fault)
        faults.push_back(fmt::format("kernel '{}' of {} is wrong on {}: {}", entry.kernel, entry.source,
                                     race.problem.label, *entry.fault));
    }
  }
  if (!faults.empty())
    throw Error(faults[0] + (faults.size() > 1 ? fmt::format("; and {} more", faults.size() - 1) : ""));
}

void run(Options options, const std::vector<OwnKernels>& own) {
  if (!own.empty()) options.device = options.device.value_or("cpu");
  const std::shared_ptr<Device> device = options.open_device();
  Results results{options, make_sources(options, device, own)};
  const std::vector<Problem> problems = gather_problems(options, device);
  if (options.out) prepare_folder(*options.out, options.sources);
  if (is_host(*device)) note_environment();

  fmt::print(stderr, "measuring the ceilings\n");
  const RaceRunner runner(options, results.sources);
  results.ceilings = runner.ceilings();
  for (const Problem& problem : problems) {
    fmt::print(stderr, "{}/{}  {}\n", results.races.size() + 1, problems.size(), problem.label);
    results.races.push_back(runner.run(problem));
  }

  if (options.json) {
    fmt::print("{}", to_json(results));
  } else {
    print_tables(results);
  }
  if (options.out) {
    write_file(*options.out / json_name, to_json(results));
    write_file(*options.out / plot_name, roofline_svg(results));
    std::fflush(stdout);
    fmt::print(stderr, "wrote {} and {}\n", (*options.out / json_name).string(),
               (*options.out / plot_name).string());
  }
  fail_on_faults(results.races);
}

}  // namespace
}  // namespace race

int race_kernels(int argc, char** argv, const std::vector<OwnKernels>& own) {
  return cli::exit_status_of("plumb-kernels", [&] {
    if (const std::optional<race::Options> options = race::parse_options(argc, argv))
      race::run(*options, own);
  });
}

}  // namespace plumb
