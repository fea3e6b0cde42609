# The test builds this program with a release's headers. Here it gets today's, and their warnings.
find_package(MPI REQUIRED COMPONENTS C)
add_library(compatibility_program OBJECT program.c)
target_link_libraries(compatibility_program PRIVATE eccl::eccl MPI::MPI_C)

eccl_add_integration_test(test_compatibility.py Release_0_1)
