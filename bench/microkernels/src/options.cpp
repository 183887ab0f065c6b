#include "options.h"

#include "cli/option_types.h"
#include "problems.h"

namespace plumb::race {

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Checks kernels against the float64 reference, and races them.", "plumb-kernels");
  const auto add_list = [&](const std::string& name, std::vector<std::string>& list,
                            const std::string& help) {
    return app.add_option(name, list, help)->allow_extra_args(false);
  };
  app.add_option("SOURCE", options.sources,
                 "A name from `plumb list`, a workload file, or a CSV file of shapes");
  add_list("--shape", options.shapes, "One shape, such as m=512,n=64,k=256; may be repeated");
  add_list("--family", options.families, "Only these of " + family_names())->delimiter(',');
  add_list("--with", options.opponents, "Only these opponents: library, openblas, eigen, onednn, or none")
      ->delimiter(',');
  app.add_flag("--chosen-only", options.chosen_only,
               "Of Plumb's candidates, only the one that a step would use");
  app.add_flag("--fused", options.fused, "Take a workload's nodes after fusion, which opponents may lack");
  cli::add_number(app, "--max-seconds", options.max_seconds, 1e-9, 86400.0,
                  "Leave out shapes that would take longer than this, even at the ceilings");
  app.add_flag("--cold", options.cold, "Empty the caches before every run");
  cli::add_number(app, "--seconds", options.seconds, 0.0001, 3600.0,
                  "The least time of one warm repetition (default: 0.02)");
  cli::add_number(app, "--repetitions", options.repetitions, 1, 10000,
                  "Turns that each kernel gets (default: 5)");
  app.add_flag("--json", options.json, "Print the results as JSON");
  cli::add_path(app, "--out", options.out, "The folder for kernels.json and roofline.svg");
  app.option_defaults()->group("Shared options");
  cli::add_device_options(app, options);
  cli::add_count(app, "--batch-size", options.batch_size, "Rows in a workload's batch (default: its own)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see `plumb-kernels --help`", error.what()));
  }
  if (options.sources.empty() && options.shapes.empty())
    throw InputError(
        "no shapes given; name a workload or a CSV file, or use --shape; see `plumb-kernels --help`");
  return options;
}

}  // namespace plumb::race
