# A project that builds ECCL as a part of itself.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES C)

add_subdirectory(../../.. eccl)
foreach(library IN ITEMS eccl eccl_static)
  add_executable(c_${library} ../consumer/sum.c)
  target_link_libraries(c_${library} PRIVATE eccl::${library})
endforeach()
