#pragma once

#include <optional>

// The part of Open MPI 3 to 5 that Plumb calls. It is declared here and opened at run time, so that neither
// building nor a single process needs MPI.

namespace plumb {

struct OpenMpi {
  /// A communicator, type, operation, error handler or request: Open MPI's are all pointers.
  using Handle = void*;

  static constexpr int success = 0;
  static constexpr int any_source = -1;
  static constexpr int thread_serialized = 2;
  static constexpr int longest_error = 256;

  int (*MPI_Initialized)(int* yes);
  int (*MPI_Init_thread)(int* argc, char*** argv, int required, int* provided);
  int (*MPI_Finalize)();
  int (*MPI_Abort)(Handle world, int status);
  int (*MPI_Error_string)(int code, char* text, int* length);
  int (*MPI_Comm_dup)(Handle world, Handle* copy);
  int (*MPI_Comm_set_errhandler)(Handle world, Handle handler);
  int (*MPI_Comm_rank)(Handle world, int* rank);
  int (*MPI_Comm_size)(Handle world, int* size);
  int (*MPI_Iallreduce)(const void* own, void* all, int count, Handle type, Handle op, Handle world, Handle*);
  int (*MPI_Iallgather)(const void* own, int, Handle type, void* all, int each, Handle, Handle world,
                        Handle*);
  int (*MPI_Ibcast)(void* values, int count, Handle type, int root, Handle world, Handle* request);
  int (*MPI_Isend)(const void* values, int count, Handle type, int to, int tag, Handle world, Handle*);
  int (*MPI_Iprobe)(int from, int tag, Handle world, int* yes, void* status);
  int (*MPI_Recv)(void* values, int count, Handle type, int from, int tag, Handle world, void* status);
  int (*MPI_Test)(Handle* request, int* yes, void* status);

  Handle ompi_mpi_comm_world, ompi_mpi_errors_return;
  Handle ompi_mpi_byte, ompi_mpi_float;
  Handle ompi_mpi_op_sum, ompi_mpi_op_min;
};

/// Opens the library on the first call. Throws InputError if it cannot be found.
const OpenMpi& open_mpi();

/// The ranks that a launcher says it started, or 0 if it does not say how many. Nothing without a launcher.
std::optional<int> launched_ranks();

}  // namespace plumb
