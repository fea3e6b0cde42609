# fabric.sh runs this program. Of the benchmarks, only eccl-perf is installed.
add_executable(eccl-ping-pong ping_pong.c)
target_link_libraries(eccl-ping-pong PRIVATE eccl::eccl)

add_executable(call-costs call_costs.c)
target_link_libraries(call-costs PRIVATE eccl::eccl)

add_executable(matching-costs matching_costs.c)
target_link_libraries(matching-costs PRIVATE eccl::eccl)

find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "MPI was not found, so eccl-perf is left out")
  return()
endif()

add_library(eccl_timing OBJECT collective.c device.c element.c job.c pattern.c timing.c workload.c)
target_link_libraries(eccl_timing PUBLIC eccl::eccl MPI::MPI_C m)

add_executable(half-precision half_precision.c)
target_link_libraries(half-precision PRIVATE eccl_timing)

add_executable(eccl-perf check.c json.c main.c options.c results.c sweep.c table.c tune.c)
target_link_libraries(eccl-perf PRIVATE eccl_timing)
eccl_install_client(eccl-perf)
