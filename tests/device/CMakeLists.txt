# The toy device is built as a vendor would build it: a runtime, and a plugin that sees only the
# public headers.
add_library(toy SHARED toy/memory.c toy/queue.c)
target_link_libraries(toy PRIVATE Threads::Threads)
add_library(eccl_device_toy MODULE toy/adaptor.c)
target_include_directories(eccl_device_toy PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(eccl_device_toy PRIVATE toy)

add_library(eccl_test_device STATIC device.c)
target_link_libraries(eccl_test_device PUBLIC eccl_test_support)

# add_device_program(name source...)
function(add_device_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE eccl_test_device)
  add_dependencies(${name} eccl_device_toy)
  # Unlike the newer tag, this one also serves a dlopen that a sanitizer passes on.
  target_link_options(${name} PRIVATE
    LINKER:--disable-new-dtags LINKER:-rpath,$<TARGET_FILE_DIR:eccl_device_toy>)
endfunction()

# add_device_test(name program argument...)
function(add_device_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 600 ENVIRONMENT "TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
endfunction()

add_device_program(test_device_collectives ../api/test_collectives.c suite.c)
target_link_options(test_device_collectives PRIVATE LINKER:--wrap=call_run)
add_device_test(test_device_collectives test_device_collectives)
