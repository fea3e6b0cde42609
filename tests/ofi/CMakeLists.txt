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
