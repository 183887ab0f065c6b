#include "cli/text.h"
#include "commands.h"
#include "plumb/models/catalogue.h"

namespace plumb::cli {

void list() {
  std::vector<Row> rows{{"workload", "parameters", "data", "model"}};
  for (const CatalogueEntry& entry : catalogue()) {
    rows.push_back({entry.workload.name, with_commas(summarize(entry.workload).parameters),
                    std::string(entry.data), std::string(entry.description)});
  }
  print_table("lrll", rows);
}

}  // namespace plumb::cli
