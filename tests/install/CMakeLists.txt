eccl_add_integration_test(test_install.py Subproject)
if(ECCL_BUILD_MPI_BRIDGE AND ECCL_BUILD_PERF AND ECCL_BUILD_TOOLS)
  eccl_add_integration_test(test_install.py Installed)
endif()
