set(kernels kernels/portable.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  list(APPEND kernels kernels/avx2.c kernels/avx512.c)
  set_property(SOURCE kernels/avx2.c TARGET_DIRECTORY eccl_objects
               PROPERTY COMPILE_OPTIONS -mavx2 -mf16c)
  set_property(SOURCE kernels/avx512.c TARGET_DIRECTORY eccl_objects
               PROPERTY COMPILE_OPTIONS -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(kernels kernels/neon.c)
endif()

# Kernels agree bit for bit only if no multiply is fused with an add, and link-time optimisation
# must not carry one instruction set's code into another's.
set(kernel_options -ffp-contract=off -fno-fast-math -fno-lto)
# Nothing reads the exception flags, so an average's reciprocal may be taken out of its loop.
list(APPEND kernel_options -fno-trapping-math)
# A loop that straddles two cache lines is a tenth slower, and any change elsewhere can move it.
list(APPEND kernel_options -falign-loops=64)

# A sanitizer's checks on pointers to locals keep the kernels from being specialised, and compiling
# then takes minutes. Accesses to the buffers are still checked.
if(ECCL_SANITIZER MATCHES "address")
  list(APPEND kernel_options -g1 -fno-sanitize-address-use-after-scope)
endif()
if(ECCL_SANITIZER MATCHES "undefined")
  list(APPEND kernel_options -g1 -fno-sanitize=null,alignment,pointer-overflow,object-size)
endif()
set_property(SOURCE ${kernels} TARGET_DIRECTORY eccl_objects
             APPEND PROPERTY COMPILE_OPTIONS ${kernel_options})

target_sources(eccl_objects PRIVATE isa.c reduce.c scale.c type.c user_function.c ${kernels})
