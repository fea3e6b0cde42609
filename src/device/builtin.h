/* The adaptors that are compiled into the library if their headers are found, for the registry.
 * They use only the interface that a plugin has, and do their own locking. */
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
