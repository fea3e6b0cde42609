find_package(Threads REQUIRED)

# The folders that are left out here choose their own files, by platform or by what is installed.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^(device|reduce|transport/ofi)/")
add_library(eccl_objects OBJECT ${sources})
add_subdirectory(bootstrap)
add_subdirectory(device)
add_subdirectory(reduce)
add_subdirectory(topology)
add_subdirectory(transport/ofi)
target_include_directories(eccl_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_compile_options(eccl_objects PRIVATE -fno-semantic-interposition -fno-plt)
set_target_properties(eccl_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

# A short call passes through a dozen files, so inlining across them pays.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT ECCL_SANITIZER)
  target_compile_options(eccl_objects PRIVATE $<$<CONFIG:Release>:-flto>)
  set(merge_options $<$<CONFIG:Release>:-flto=auto> -flinker-output=nolto-rel)
endif()

# GCC would copy and clear middling structures with instructions that are slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(eccl_objects PRIVATE -mstringop-strategy=libcall)
endif()

# Every library is made from one merged object. Its internal names are then made local, so that they
# cannot clash with a program's own even when it links statically.
add_custom_command(
  OUTPUT merged.o sealed.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${merge_options} -o merged.o $<TARGET_OBJECTS:eccl_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden merged.o sealed.o
  DEPENDS eccl_objects $<TARGET_OBJECTS:eccl_objects>
  COMMENT "Merging the library's objects"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(eccl_merged DEPENDS merged.o sealed.o)

function(eccl_add_library name kind object)
  add_library(${name} ${kind} ${CMAKE_CURRENT_BINARY_DIR}/${object})
  add_dependencies(${name} eccl_merged)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

eccl_add_library(eccl SHARED sealed.o)
add_library(eccl::eccl ALIAS eccl)
set_target_properties(eccl PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# The library's threads and fork handlers outlive a dlclose.
target_link_options(eccl PRIVATE LINKER:-z,nodelete)

eccl_add_library(eccl_static STATIC sealed.o)
add_library(eccl::eccl_static ALIAS eccl_static)
set_target_properties(eccl_static PROPERTIES OUTPUT_NAME eccl)

if(ECCL_BUILD_TESTS OR ECCL_BUILD_HARDWARE_TESTS)
  eccl_add_library(eccl_internal STATIC merged.o)
  target_include_directories(eccl_internal INTERFACE .)
endif()
