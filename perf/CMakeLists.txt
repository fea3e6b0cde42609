# fabric.sh runs this program. Of the benchmarks, only eccl-perf is installed.
add_executable(eccl-ping-pong ping_pong.c)
target_link_libraries(eccl-ping-pong PRIVATE eccl::eccl)

add_executable(call-costs call_costs.c)
target_link_libraries(call-costs PRIVATE eccl::eccl)

add_executable(matching-costs matching_costs.c)
target_link_libraries(matching-costs PRIVATE eccl::eccl)

find_package(Threads REQUIRED)
add_executable(thread-costs thread_costs.c)
target_link_libraries(thread-costs PRIVATE eccl::eccl Threads::Threads m)

add_library(eccl_timing OBJECT collective.c device.c element.c job.c pattern.c timing.c workload.c)
target_link_libraries(eccl_timing PUBLIC eccl::eccl m)
add_library(eccl_perf_objects OBJECT
  check.c help.c json.c main.c options.c own_ranks.c results.c sweep.c table.c tune.c)
target_link_libraries(eccl_perf_objects PUBLIC eccl::eccl)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_library(eccl_mpi_baseline OBJECT mpi_baseline.c)
  target_link_libraries(eccl_mpi_baseline PUBLIC eccl::eccl MPI::MPI_C)
  add_executable(half-precision half_precision.c)
  target_link_libraries(half-precision PRIVATE eccl_timing eccl_mpi_baseline)
else()
  message(STATUS "MPI was not found, so eccl-perf will only start its own ranks")
  add_library(eccl_mpi_baseline OBJECT mpi_absent.c)
  target_link_libraries(eccl_mpi_baseline PUBLIC eccl::eccl)
endif()

add_executable(eccl-perf)
target_link_libraries(eccl-perf PRIVATE eccl_perf_objects eccl_timing eccl_mpi_baseline)
eccl_install_client(eccl-perf)
