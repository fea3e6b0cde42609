add_library(eccl_fault_support STATIC victim.c)
target_link_libraries(eccl_fault_support PUBLIC eccl_test_support)

foreach(topic IN ITEMS deaths recovery stalls)
  eccl_add_test(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE eccl_fault_support)
endforeach()
