# libFuzzer needs Clang, so the fuzzers are a project of their own, which a test builds.
find_program(CLANG clang REQUIRED)
set(fuzzers ${PROJECT_BINARY_DIR}/fuzzers)
add_test(NAME fuzz.build
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/project ${fuzzers}
          --build-generator ${CMAKE_GENERATOR} --build-noclean
          --build-options -DCMAKE_C_COMPILER=${CLANG} -DCMAKE_C_FLAGS=-gline-tables-only)
set_tests_properties(fuzz.build PROPERTIES FIXTURES_SETUP fuzzers TIMEOUT 600)

# add_fuzz_test(parser runs)
function(add_fuzz_test parser runs)
  add_test(NAME fuzz.${parser}
    COMMAND ${fuzzers}/fuzz_${parser} -seed=1 -runs=${runs} -max_len=600 -len_control=0 -timeout=30)
  set_tests_properties(fuzz.${parser} PROPERTIES FIXTURES_REQUIRED fuzzers TIMEOUT 300)
endfunction()

add_fuzz_test(coding 20000)
add_fuzz_test(frames 600)
add_fuzz_test(handshake 3000)
add_fuzz_test(id 50000)

# Gives the linters and editors a compile command for each.
add_library(eccl_fuzz_sources OBJECT EXCLUDE_FROM_ALL
  fuzz_coding.c fuzz_frames.c fuzz_handshake.c fuzz_id.c fake_fabric.c)
target_link_libraries(eccl_fuzz_sources PRIVATE eccl_test_support)
