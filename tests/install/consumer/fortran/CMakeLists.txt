cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES Fortran)

find_package(eccl REQUIRED)
add_executable(calls calls.f90)
target_link_libraries(calls PRIVATE eccl::eccl_fortran)
