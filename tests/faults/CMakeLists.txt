add_library(eccl_fault_support STATIC victim.c)
target_link_libraries(eccl_fault_support PUBLIC eccl_test_support)

foreach(topic IN ITEMS agreement deaths leaving limits quorum recovery stalls)
  eccl_add_test(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE eccl_fault_support)
  set_tests_properties(test_${topic} PROPERTIES LABELS sleepy)
endforeach()

eccl_add_test(test_allocation test_allocation.c)
foreach(function IN ITEMS malloc calloc realloc reallocarray aligned_alloc)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=${function})
endforeach()

add_cases_on_hosts(outages eccl_fault_support sleepy 5)

add_executable(test_isolation test_isolation.c)
target_link_libraries(test_isolation PRIVATE eccl_fault_support)
add_test_on_hosts(hosts.isolation $<TARGET_FILE:test_isolation>)
if(TEST hosts.isolation)
  set_tests_properties(hosts.isolation PROPERTIES LABELS sleepy)
endif()

if(TARGET recover)
  add_test(NAME example.recover COMMAND recover)
  set_tests_properties(example.recover PROPERTIES
    TIMEOUT 60
    ENVIRONMENT "ECCL_SOCKET_IFNAME=lo;TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
endif()
