# The fuzzers, with a library of their own that Clang has instrumented.
cmake_minimum_required(VERSION 3.21)
project(eccl_fuzzers LANGUAGES C)

get_filename_component(root ../../.. ABSOLUTE)
set(ECCL_SANITIZER fuzzer-no-link,address,undefined CACHE STRING "")
set(ECCL_WITH_PMIX OFF CACHE BOOL "")
add_subdirectory(${root} eccl EXCLUDE_FROM_ALL)

# Instrumenting these would take most of the build's time. They parse nothing, except for the kernels
# of quantized frames, for which fuzz_coding has guard pages.
file(GLOB_RECURSE plain_sources ${root}/src/reduce/kernels/*.c ${root}/src/collectives/*.c)
set_property(SOURCE ${plain_sources} TARGET_DIRECTORY eccl_objects
             APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)

foreach(parser IN ITEMS coding frames handshake id)
  add_executable(fuzz_${parser} ../fuzz_${parser}.c $<TARGET_OBJECTS:eccl_objects>)
  target_include_directories(fuzz_${parser} PRIVATE ${root}/include ${root}/src ${root}/tests)
  target_compile_definitions(fuzz_${parser} PRIVATE _GNU_SOURCE)
  target_compile_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer,address,undefined)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()
target_sources(fuzz_frames PRIVATE ../fake_fabric.c)
target_include_directories(fuzz_frames SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
