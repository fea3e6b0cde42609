add_library(info_saboteur MODULE saboteur.c)
target_include_directories(info_saboteur PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(info_saboteur PRIVATE ${CMAKE_DL_LIBS})

eccl_add_integration_test(test_info.py Host Links Hosts)
eccl_add_integration_test(test_layers.py Layers)
set_tests_properties(tools.Hosts PROPERTIES SKIP_REGULAR_EXPRESSION "skipped=")
