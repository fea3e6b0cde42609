/* The adaptors that are part of the library if their headers were found. They
 * use nothing that a plugin could not. */
#ifndef ECCL_DEVICE_BUILTIN_H
#define ECCL_DEVICE_BUILTIN_H

#include <eccl_device.h>

extern const ecclDeviceAdaptor_t cuda_adaptor, opencl_adaptor;

#ifdef ECCL_HAS_CUDA
#define CUDA_ADAPTOR (&cuda_adaptor)
#else
#define CUDA_ADAPTOR NULL
#endif

#ifdef ECCL_HAS_OPENCL
#define OPENCL_ADAPTOR (&opencl_adaptor)
#else
#define OPENCL_ADAPTOR NULL
#endif

#endif
