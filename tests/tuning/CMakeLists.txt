pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

foreach(topic IN ITEMS trace tuning)
  eccl_add_test(test_${topic} test_${topic}.c files.c)
  target_link_libraries(test_${topic} PRIVATE PkgConfig::JANSSON)
endforeach()
