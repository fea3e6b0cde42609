add_library(eccl_simulation STATIC channels.c memory.c scenario.c simulation.c symbolic_buffer.c)
target_link_libraries(eccl_simulation PUBLIC eccl_test_support)

foreach(topic IN ITEMS plans selector simulation)
  eccl_add_test(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE eccl_simulation PkgConfig::CMOCKA)
endforeach()

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE eccl_simulation)
