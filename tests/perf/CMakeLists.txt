find_package(MPI REQUIRED COMPONENTS C)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_library(perf_saboteur MODULE saboteur.c)
target_include_directories(perf_saboteur PRIVATE
  $<TARGET_PROPERTY:eccl::eccl,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(perf_saboteur PRIVATE ${CMAKE_DL_LIBS})

foreach(suite Collectives Elements Sweeps Output CommandLine Tuning WrongResults)
  add_test(NAME perf.${suite}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_perf.py ${suite})
  set_property(TEST perf.${suite} PROPERTY TIMEOUT 180)
  set_property(TEST perf.${suite} PROPERTY ENVIRONMENT
    MPIEXEC=${MPIEXEC_EXECUTABLE}
    PERF_PROGRAM=$<TARGET_FILE:eccl-perf>
    PERF_SABOTEUR=$<TARGET_FILE:perf_saboteur>)
endforeach()
