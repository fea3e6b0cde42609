# Puts the library and its headers into the Python package. The C++ part is compiled later, by the
# package itself, against whichever PyTorch loads it.
cmake_minimum_required(VERSION 3.21)
project(eccl_torch LANGUAGES C)

add_subdirectory(../.. library EXCLUDE_FROM_ALL)
add_custom_target(packaged_library ALL)
add_dependencies(packaged_library eccl)

# A wheel holds no symbolic links, so the one file takes the name that programs ask for.
install(PROGRAMS $<TARGET_FILE:eccl> DESTINATION eccl/lib RENAME $<TARGET_SONAME_FILE_NAME:eccl>)
install(FILES ../../include/eccl.h ../../include/eccl_device.h DESTINATION eccl/include)
