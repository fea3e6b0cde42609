add_library(perf_saboteur MODULE saboteur.c)
target_include_directories(perf_saboteur PRIVATE
  $<TARGET_PROPERTY:eccl::eccl,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(perf_saboteur PRIVATE ${CMAKE_DL_LIBS})

eccl_add_integration_test(test_perf.py
  Collectives Elements Sweeps Output CommandLine Tuning WrongResults)
eccl_add_integration_test(test_perf_device.py Devices)
eccl_add_integration_test(test_scripts.py Scripts)
