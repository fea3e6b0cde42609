find_package(Threads REQUIRED)

add_library(eccl_test_support STATIC
  support/call.c
  support/check.c
  support/floats.c
  support/harness.c
  support/hosts.c
  support/resources.c
  support/job.c
  support/connections.c
  support/many_cores.c
  support/message.c
  support/reference.c
  support/tables.c)
target_include_directories(eccl_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(eccl_test_support PUBLIC eccl_internal Threads::Threads m)
string(COMPARE NOTEQUAL "${ECCL_SANITIZER}" "" sanitized)
string(COMPARE EQUAL "${ECCL_SANITIZER}" thread thread_sanitized)
target_compile_definitions(eccl_test_support PUBLIC
  SANITIZED=${sanitized} THREAD_SANITIZED=${thread_sanitized})

# eccl_add_test(name source... [TIMEOUT seconds])
function(eccl_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE eccl_test_support)
  add_test(NAME ${name} COMMAND ${name})
  # ThreadSanitizer would otherwise sleep for a second as each rank exits.
  set_tests_properties(${name} PROPERTIES
    TIMEOUT ${arg_TIMEOUT}
    ENVIRONMENT "TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
endfunction()

# scripts/qualify runs these on machines that have only a compiler.
eccl_add_test(test_collectives api/test_collectives.c)
eccl_add_test(test_messages api/test_messages.c)
eccl_add_test(test_stripes api/test_stripes.c)
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(device)
endif()
if(NOT ECCL_BUILD_TESTS)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

eccl_add_test(test_host unit/test_host.c)
eccl_add_test(test_credits unit/test_credits.c)
eccl_add_test(test_heap unit/test_heap.c)
eccl_add_test(test_match unit/test_match.c)
eccl_add_test(test_reduce unit/test_reduce.c)
target_link_libraries(test_reduce PRIVATE PkgConfig::CMOCKA)
eccl_add_test(test_shm_segment unit/test_shm_segment.c)

foreach(topic IN ITEMS
    arenas arguments big_machine communicators deadlines failures groups idle independence large
    mismatches numerics probes quantization queries random resources settings fast_paths streams
    threads user_ops zero_copy)
  eccl_add_test(test_${topic} api/test_${topic}.c)
endforeach()
target_link_options(test_arenas PRIVATE
  LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_cond_signal,--wrap=pthread_cond_timedwait)
eccl_add_test(test_creation faults/test_creation.c)

# Tests with this label mostly wait, so scripts/test runs them side by side.
set_tests_properties(test_deadlines test_failures test_mismatches test_probes PROPERTIES LABELS sleepy)
# These have many threads that yield to each other, and would starve beside the sleepy tests.
set_tests_properties(test_arenas test_stripes PROPERTIES COST -1)

add_subdirectory(cluster)
add_subdirectory(faults)
add_subdirectory(plans)
add_subdirectory(soak)
add_subdirectory(tuning)

# The rest need programs and libraries of the machine that builds.
if(CMAKE_CROSSCOMPILING)
  include(sample.cmake)
  return()
endif()
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(ZSTD REQUIRED libzstd)
eccl_add_test(test_coding unit/test_coding.c)
target_link_libraries(test_coding PRIVATE PkgConfig::CMOCKA)
target_include_directories(test_coding SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR} ${ZSTD_INCLUDE_DIRS})

add_subdirectory(ofi)
include(support/integration.cmake)
add_subdirectory(tools)
if(NOT ECCL_SANITIZER)
  add_subdirectory(fuzz)
  foreach(area IN ITEMS docs install)
    add_subdirectory(${area})
  endforeach()
  if(ECCL_BUILD_MPI_BRIDGE)
    add_subdirectory(mpi)
  endif()
  if(ECCL_BUILD_PERF)
    add_subdirectory(compatibility)
    add_subdirectory(perf)
  endif()
endif()
