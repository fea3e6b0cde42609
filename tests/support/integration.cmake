find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(OPEN_MPI_LAUNCHER NAMES mpirun.openmpi mpirun REQUIRED)
find_program(HYDRA_LAUNCHER mpiexec.hydra REQUIRED)

# eccl_add_integration_test(script suite...): adds a test for each unittest class. See programs.py.
function(eccl_add_integration_test script)
  get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  foreach(suite IN LISTS ARGN)
    add_test(NAME ${area}.${suite}
      COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${suite})
    set_tests_properties(${area}.${suite} PROPERTIES LABELS integration TIMEOUT 600)
    set_property(TEST ${area}.${suite} PROPERTY ENVIRONMENT
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support
      TEST_BUILD=${PROJECT_BINARY_DIR}
      TEST_CMAKE=${CMAKE_COMMAND}
      TEST_COMPILER_ID=${CMAKE_C_COMPILER_ID}
      TEST_MPIRUN=${OPEN_MPI_LAUNCHER}
      TEST_HYDRA=${HYDRA_LAUNCHER})
  endforeach()
endfunction()
