#include "open_mpi.h"

#include <cstdlib>
#include <dlfcn.h>
#include <fmt/core.h>
#include <string>

#include "plumb/core/error.h"

namespace plumb {
namespace {

template <class Symbol>
void find(const char* name, Symbol& symbol) {
  // In the whole process, since a program that links MPI itself holds the handles' objects.
  symbol = reinterpret_cast<Symbol>(dlsym(RTLD_DEFAULT, name));
  if (symbol == nullptr) throw InputError(fmt::format("this MPI is not Open MPI 3 or later: {}", dlerror()));
}

OpenMpi load() {
  // Global, since its plug-ins look for its symbols.
  if (dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw InputError(fmt::format(
        "an MPI launcher started this process, but Open MPI cannot be loaded ({}); install it, or add its "
        "folder to LD_LIBRARY_PATH",
        dlerror()));
  }
  OpenMpi table{};
#define PLUMB_FIND(name) find(#name, table.name)
  PLUMB_FIND(MPI_Initialized);
  PLUMB_FIND(MPI_Init_thread);
  PLUMB_FIND(MPI_Finalize);
  PLUMB_FIND(MPI_Abort);
  PLUMB_FIND(MPI_Error_string);
  PLUMB_FIND(MPI_Comm_dup);
  PLUMB_FIND(MPI_Comm_set_errhandler);
  PLUMB_FIND(MPI_Comm_rank);
  PLUMB_FIND(MPI_Comm_size);
  PLUMB_FIND(MPI_Iallreduce);
  PLUMB_FIND(MPI_Iallgather);
  PLUMB_FIND(MPI_Ibcast);
  PLUMB_FIND(MPI_Isend);
  PLUMB_FIND(MPI_Iprobe);
  PLUMB_FIND(MPI_Recv);
  PLUMB_FIND(MPI_Test);
  PLUMB_FIND(ompi_mpi_comm_world);
  PLUMB_FIND(ompi_mpi_errors_return);
  PLUMB_FIND(ompi_mpi_byte);
  PLUMB_FIND(ompi_mpi_float);
  PLUMB_FIND(ompi_mpi_op_sum);
  PLUMB_FIND(ompi_mpi_op_min);
  return table;
}

}  // namespace

const OpenMpi& open_mpi() {
  static const OpenMpi loaded = load();
  return loaded;
}

std::optional<int> launched_ranks() {
  if (const char* size = std::getenv("OMPI_COMM_WORLD_SIZE")) return std::stoi(size);
  // Slurm sets these for a job of one task too, which needs no MPI.
  if (const char* size = std::getenv("PMI_SIZE"); size != nullptr && std::stoi(size) > 1)
    return std::stoi(size);
  if (std::getenv("PMIX_RANK") == nullptr) return std::nullopt;
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (tasks == nullptr) return 0;
  return std::stoi(tasks) > 1 ? std::optional(std::stoi(tasks)) : std::nullopt;
}

}  // namespace plumb
