add_executable(on_device on_device.c)
target_link_libraries(on_device PRIVATE eccl::eccl)

eccl_add_integration_test(test_docs.py Programs Settings)
