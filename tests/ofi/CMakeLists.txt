pkg_check_modules(FABRIC REQUIRED libfabric>=1.17)

add_library(strict_fabric MODULE strict/entry.c strict/memory.c strict/transfers.c)
set_target_properties(strict_fabric PROPERTIES
  OUTPUT_NAME fabric SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY strict)
target_include_directories(strict_fabric PRIVATE ${PROJECT_SOURCE_DIR}/src ${FABRIC_INCLUDE_DIRS})
target_compile_definitions(strict_fabric PRIVATE REAL_LIBFABRIC="${FABRIC_LIBDIR}/libfabric.so.1")
target_link_options(strict_fabric PRIVATE
  LINKER:-Bsymbolic,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/strict/exports.map)

eccl_add_test(test_fabric_loading test_loading.c)
eccl_add_test(test_fabric_transfers test_transfers.c)
foreach(topic IN ITEMS strict hardware)
  add_executable(test_fabric_${topic} test_${topic}.c)
  target_link_libraries(test_fabric_${topic} PRIVATE eccl_test_support)
endforeach()
foreach(topic IN ITEMS loading transfers strict hardware)
  target_include_directories(test_fabric_${topic} SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
endforeach()

# rxm would otherwise take 90 MiB an endpoint and 10 ms a step of each connection.
set(environment FI_OFI_RXM_MSG_RX_SIZE=64 FI_OFI_RXM_CM_PROGRESS_INTERVAL=500
  TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1:ignore_noninstrumented_modules=1
  LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt:print_suppressions=0)
set_tests_properties(test_fabric_loading PROPERTIES ENVIRONMENT "${environment}")
set(rxm "TEST_FABRIC=tcp$<SEMICOLON>ofi_rxm")
set(shm TEST_FABRIC=shm)
set(strict TEST_FABRIC=strict LD_LIBRARY_PATH=$<TARGET_FILE_DIR:strict_fabric>)

# add_fabric_test(fabric topic word...) runs the cases of test_TOPIC that have all the words.
function(add_fabric_test fabric topic)
  string(JOIN . name fabric ${fabric} ${topic} ${ARGN})
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env ${environment} ${${fabric}} ${launcher}
                                $<TARGET_FILE:test_${topic}> ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_fabric_test(strict fabric_strict)
add_fabric_test(rxm fabric_transfers /ofi/)
add_fabric_test(strict collectives chosen /ofi/3)
if(NOT ECCL_SANITIZER)
  add_fabric_test(strict staging peer_with_shared_memory)
  foreach(fabric IN ITEMS rxm shm strict)
    add_fabric_test(${fabric} messages /ofi/)
  endforeach()
  # Before libfabric 2 a failure can crash its shm provider, so scripts/test-libfabric2 has those.
  foreach(fabric IN ITEMS rxm strict)
    add_fabric_test(${fabric} mismatches /ofi/2)
    add_fabric_test(${fabric} failures a_peer /ofi/3)
  endforeach()
  add_fabric_test(rxm collectives /ofi/3)
  add_fabric_test(shm collectives /ofi/3)
  add_fabric_test(shm fabric_transfers /ofi/)
  add_fabric_test(strict fabric_transfers /ofi/)
  add_fabric_test(rxm deaths /ofi/)
  add_fabric_test(rxm recovery /ofi/)
  add_fabric_test(rxm stalls stopped /ofi/)
  set(launcher unshare --user --map-root-user)
  add_fabric_test(strict fabric_hardware)
endif()
