add_library(perf_corrupt_all_reduce MODULE corrupt_all_reduce.c)
target_include_directories(perf_corrupt_all_reduce PRIVATE
  $<TARGET_PROPERTY:eccl::eccl,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(perf_corrupt_all_reduce PRIVATE ${CMAKE_DL_LIBS})

eccl_add_integration_test(test_perf.py
  Collectives Elements Sweeps Output CommandLine Tuning WrongResults)
eccl_add_integration_test(test_perf_device.py Devices)
eccl_add_integration_test(test_scripts.py Scripts)
