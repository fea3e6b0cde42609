add_library(perf_corrupt_all_reduce MODULE corrupt_all_reduce.c)
target_include_directories(perf_corrupt_all_reduce PRIVATE
  $<TARGET_PROPERTY:eccl::eccl,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(perf_corrupt_all_reduce PRIVATE ${CMAKE_DL_LIBS})

add_executable(eccl-perf-without-mpi ${PROJECT_SOURCE_DIR}/perf/mpi_absent.c)
target_link_libraries(eccl-perf-without-mpi PRIVATE eccl_perf_objects eccl_timing)

eccl_add_integration_test(test_own_ranks.py OwnRanks)
eccl_add_integration_test(test_perf.py
  Collectives Elements Sweeps Output CommandLine Tuning WrongResults)
eccl_add_integration_test(test_perf_device.py Devices)
eccl_add_integration_test(test_scripts.py Scripts)
