cmake_minimum_required(VERSION 3.21)

file(READ include/eccl.h header)
string(REGEX MATCH "ECCL_MAJOR ([0-9]+)\n#define ECCL_MINOR ([0-9]+)\n#define ECCL_PATCH ([0-9]+)"
       version "${header}")
project(eccl VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3} LANGUAGES C
        DESCRIPTION "Collective communication over shared memory and TCP")

option(ECCL_BUILD_TESTS "Build the tests, which need cmocka and MPI" OFF)
option(ECCL_BUILD_PERF "Build eccl-perf if MPI is found" ${PROJECT_IS_TOP_LEVEL})
option(ECCL_WERROR "Treat warnings as errors" OFF)
set(ECCL_SANITIZER "" CACHE STRING "address, undefined or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${ECCL_WERROR}>:-Werror>)
if(ECCL_SANITIZER)
  add_compile_options(-fsanitize=${ECCL_SANITIZER} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ECCL_SANITIZER})
endif()

add_subdirectory(src)
include(cmake/install.cmake)

if(ECCL_BUILD_PERF AND NOT ECCL_SANITIZER)
  add_subdirectory(perf)
endif()
if(ECCL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
