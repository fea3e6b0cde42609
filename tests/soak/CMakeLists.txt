add_executable(soak main.c rank.c supervisor.c)
target_link_libraries(soak PRIVATE eccl_test_support)

# The run over libfabric is in tests/ofi.
if(ECCL_SANITIZER)
  add_test(NAME soak COMMAND soak 1 9 shm shm+tcp threads)
else()
  add_test(NAME soak COMMAND soak 1 32 shm tcp shm+tcp threads)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  add_test_on_hosts(soak.hosts $<TARGET_FILE:soak> 1 6 hosts HOSTS 4)
  set_tests_properties(soak.hosts PROPERTIES LABELS sleepy)
endif()
set_tests_properties(soak PROPERTIES
  LABELS sleepy
  TIMEOUT 600
  ENVIRONMENT "TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
