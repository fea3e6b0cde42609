target_sources(eccl_objects PRIVATE queue.c registry.c runtime.c worker_pool.c)

# Only the headers are needed: a runtime is loaded when its adaptor is first used.
option(ECCL_WITH_CUDA "Build the cuda adaptor if cuda.h is found" ON)
find_path(ECCL_CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES include
          HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda)
if(ECCL_WITH_CUDA AND ECCL_CUDA_INCLUDE_DIR)
  target_sources(eccl_objects PRIVATE cuda.c)
  target_include_directories(eccl_objects SYSTEM PRIVATE ${ECCL_CUDA_INCLUDE_DIR})
  target_compile_definitions(eccl_objects PRIVATE ECCL_HAS_CUDA)
else()
  message(STATUS "Building without CUDA: there will be no cuda adaptor")
endif()

option(ECCL_WITH_OPENCL "Build the opencl adaptor if CL/cl.h is found" ON)
find_path(ECCL_OPENCL_INCLUDE_DIR CL/cl.h)
if(ECCL_WITH_OPENCL AND ECCL_OPENCL_INCLUDE_DIR)
  target_sources(eccl_objects PRIVATE opencl.c)
  target_include_directories(eccl_objects SYSTEM PRIVATE ${ECCL_OPENCL_INCLUDE_DIR})
  target_compile_definitions(eccl_objects PRIVATE ECCL_HAS_OPENCL)
else()
  message(STATUS "Building without OpenCL: there will be no opencl adaptor")
endif()
