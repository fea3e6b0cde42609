find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Building without MPI: libeccl_mpi.so is left out")
  return()
endif()
find_package(Threads REQUIRED)

# MPIs differ in their binary interfaces, so a bridge works only with the MPI that it was built with.
function(eccl_add_mpi_bridge name mpi)
  set(sources bridge.c buffer.c call.c communicator.c data_movement.c datatype.c devices.c
              entry_points.c entry_points_large.c fortran.c gathered_reduction.c handshake.c
              packing.c reductions.c replay_log.c sequence.c startup.c symbols.c)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  add_library(${name} SHARED ${sources})
  # The bridge has a hidden copy of the library. If it shared the program's copy, an MPI call, which
  # must block, would join any ECCL group that the program has open.
  target_link_libraries(${name} PRIVATE eccl::eccl_static ${mpi} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  # These options speed up short calls, as they do in the library.
  target_compile_options(${name} PRIVATE -fno-plt)
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT ECCL_SANITIZER)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-flto>)
    target_link_options(${name} PRIVATE $<$<CONFIG:Release>:-flto=auto>)
  endif()
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(${name} PRIVATE -mstringop-strategy=libcall)
  endif()
endfunction()

eccl_add_mpi_bridge(eccl_mpi MPI::MPI_C)
eccl_install_client(eccl_mpi)
