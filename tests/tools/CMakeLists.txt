foreach(fault IN ITEMS saboteur staller)
  add_library(info_${fault} MODULE ${fault}.c)
  target_include_directories(info_${fault} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(info_${fault} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

eccl_add_integration_test(test_info.py Host Links Faults Hosts)
eccl_add_integration_test(test_layers.py Layers)
set_tests_properties(tools.Hosts PROPERTIES SKIP_REGULAR_EXPRESSION "skipped=")
