set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)

add_library(eccl_fortran STATIC eccl.f90)
add_library(eccl::eccl_fortran ALIAS eccl_fortran)
set_target_properties(eccl_fortran PROPERTIES
  Fortran_MODULE_DIRECTORY ${modules} POSITION_INDEPENDENT_CODE ON)
target_include_directories(eccl_fortran INTERFACE $<BUILD_INTERFACE:${modules}>)
target_link_libraries(eccl_fortran PUBLIC eccl)

install(TARGETS eccl_fortran EXPORT eccl)
install(FILES ${modules}/eccl.mod TYPE INCLUDE)
configure_file(eccl-fortran.pc.in eccl-fortran.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/eccl-fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
