eccl_add_integration_test(test_info.py Host Links)

add_executable(status_job status_job.c)
target_link_libraries(status_job PRIVATE eccl::eccl)
eccl_add_integration_test(test_status.py StatusOnOneHost StatusOnHosts StatusOfUsers)
set_property(TEST tools.StatusOnOneHost tools.StatusOnHosts APPEND PROPERTY LABELS sleepy)
set_tests_properties(tools.StatusOnOneHost tools.StatusOnHosts tools.StatusOfUsers PROPERTIES
  SKIP_REGULAR_EXPRESSION "Skipped|skipped=")

if(ECCL_SANITIZER)
  # PMIx, libfabric and OpenCL leak, and synchronise in ways that ThreadSanitizer cannot see.
  set_property(TEST tools.Host tools.Links APPEND PROPERTY ENVIRONMENT
    ASAN_OPTIONS=detect_leaks=0
    TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1:ignore_noninstrumented_modules=1)
  return()
endif()

foreach(fault IN ITEMS corrupt_recv stall_send)
  add_library(info_${fault} MODULE ${fault}.c)
  target_include_directories(info_${fault} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(info_${fault} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

eccl_add_integration_test(test_info.py Faults Hosts)
eccl_add_integration_test(test_status.py StatusUnderMpirun)
set_tests_properties(tools.StatusUnderMpirun PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
eccl_add_integration_test(test_layers.py Layers)
set_property(TEST tools.Faults tools.Hosts APPEND PROPERTY LABELS sleepy)
set_tests_properties(tools.Hosts PROPERTIES SKIP_REGULAR_EXPRESSION "skipped=")
