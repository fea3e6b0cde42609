# Only the headers are needed: the libraries are loaded when a communicator wants a fabric.
option(ECCL_WITH_OFI "Build the libfabric transport if its headers are found" ON)
find_package(PkgConfig QUIET)
if(ECCL_WITH_OFI AND PKG_CONFIG_FOUND)
  pkg_check_modules(FABRIC QUIET libfabric>=1.17)
endif()
if(NOT ECCL_WITH_OFI OR NOT FABRIC_FOUND)
  message(STATUS "Building without libfabric: there will be no RDMA")
  target_sources(eccl_objects PRIVATE absent.c)
  return()
endif()

target_sources(eccl_objects PRIVATE
  buffer_pool.c channel.c closed_endpoint.c driver.c fabric.c grants.c library.c mr.c nic_choice.c
  ofi.c peer.c progress.c provider.c receive.c rendezvous_send.c rma_read.c send.c setup.c)
target_include_directories(eccl_objects SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
