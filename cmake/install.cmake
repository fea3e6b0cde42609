include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/eccl)
install(TARGETS eccl eccl_static EXPORT eccl)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT eccl NAMESPACE eccl:: FILE eccl-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(eccl-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/eccl-config.cmake ${PROJECT_BINARY_DIR}/eccl-config-version.cmake
        DESTINATION ${package_folder})

# Relative to the file itself, since the prefix can still change at install time.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/eccl.pc.in eccl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/eccl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs a program or library that finds libeccl.so wherever the prefix is moved.
function(eccl_install_client target)
  get_target_property(type ${target} TYPE)
  set(folder ${CMAKE_INSTALL_FULL_LIBDIR})
  if(type STREQUAL "EXECUTABLE")
    set(folder ${CMAKE_INSTALL_FULL_BINDIR})
  endif()
  file(RELATIVE_PATH to_libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}"
                                             INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target})
endfunction()
