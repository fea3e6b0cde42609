include(CMakeFindDependencyMacro)
# Only the static library needs it, and a project in Fortran alone cannot look for it.
if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
  find_dependency(Threads)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/eccl-targets.cmake)
