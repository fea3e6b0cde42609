find_package(MPI REQUIRED COMPONENTS C)
pkg_check_modules(MPICH REQUIRED IMPORTED_TARGET mpich)

function(add_fortran_program name compiler)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/collectives.F90)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  add_custom_command(OUTPUT ${program} DEPENDS ${source}
                     COMMAND ${compiler} -w ${ARGN} ${source} -o ${program})
  add_custom_target(build_${name} ALL DEPENDS ${program})
endfunction()

function(add_programs_for suffix mpi fortran)
  add_fortran_program(fortran${suffix} ${fortran})
  add_fortran_program(fortran_2008${suffix} ${fortran} -DF08)
  # This program is not linked with ECCL.
  add_executable(unmodified${suffix} case.c data_movement.c errors.c launches.c lifecycle.c
                                     overlaps.c random_errors.c reductions.c unmodified.c)
  target_link_libraries(unmodified${suffix} PRIVATE ${mpi} Threads::Threads)
  add_executable(init_from_mpi${suffix} init_from_mpi.c case.c)
  target_link_libraries(init_from_mpi${suffix} PRIVATE eccl::eccl ${mpi})
  add_library(mpi_module${suffix} MODULE module.c)
  target_link_libraries(mpi_module${suffix} PRIVATE ${mpi})
  foreach(tool tool${suffix} barrier_tool${suffix})
    add_library(mpi_${tool} MODULE tool.c)
    target_link_libraries(mpi_${tool} PRIVATE ${mpi} ${CMAKE_DL_LIBS})
  endforeach()
  target_compile_definitions(mpi_barrier_tool${suffix} PRIVATE BARRIER_ONLY)
endfunction()

add_library(cuda_aware_mpi MODULE cuda_aware_mpi.c)
add_library(short_sleep MODULE short_sleep.c)

add_programs_for("" MPI::MPI_C mpifort.openmpi)
add_programs_for(_mpich PkgConfig::MPICH mpifort.mpich)
eccl_add_mpi_bridge(eccl_mpich PkgConfig::MPICH)

eccl_add_integration_test(test_mpi.py OpenMPI MPICH Applications)
