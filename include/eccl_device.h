/* ECCL: the interface between the library and an accelerator.
 *
 * A program that only uses a device needs just ecclStreamCreateFromDevice, in <eccl.h>. This header
 * is for those who write an adaptor for a new device, and for tools and frameworks that work with
 * any adaptor. */
#ifndef ECCL_DEVICE_H
#define ECCL_DEVICE_H

#include <eccl.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* Later versions only append fields to the tables, and the library accepts all earlier versions. */
#define ECCL_DEVICE_ADAPTOR_VERSION 1

/* NULL means success. Any other value is a message that says what went wrong, and must stay valid
 * until the same thread next calls the adaptor. The user sees it as the text of an
 * ecclDeviceError. */
typedef const char *ecclDeviceFailure_t;

typedef struct {
  void *host;   /* within the memory from allocateStaging */
  void *device; /* inside a user's buffer, at any alignment */
  size_t bytes; /* never 0 */
} ecclDeviceCopy_t;

/* Operations with which eccl-perf and the adaptor tests do what a program would do with the
 * device's own API. The library itself calls none of them. */
typedef struct {
  /* Creates an in-order queue on device `index`, taken modulo the number of devices. */
  ecclDeviceFailure_t (*createStream)(int index, void **nativeStream);
  void (*destroyStream)(void *nativeStream);
  /* Allocates memory that every queue of the same device can use. */
  ecclDeviceFailure_t (*allocateBuffer)(void *nativeStream, size_t bytes, void **buffer);
  void (*freeBuffer)(void *nativeStream, void *buffer);
  /* Queues a copy. Either side may be host memory, which stays valid until `synchronize`. The call
   * may block only if one side is host memory. */
  ecclDeviceFailure_t (*copy)(void *nativeStream, void *to, const void *from, size_t bytes);
  ecclDeviceFailure_t (*synchronize)(void *nativeStream);
} ecclDeviceTools_t;

/* For each call on a device stream, the library marks the native queue and, if the adaptor can,
 * holds back later work on it. A thread of the library waits for the mark, moves the data, and
 * releases the hold.
 *
 * The operations are called on any thread, with no lock held, and may block unless they say
 * otherwise. Different operations on one `queue` may run at the same time, but two calls of the
 * same operation never do. */
typedef struct {
  int version;      /* ECCL_DEVICE_ADAPTOR_VERSION */
  const char *name; /* letters, digits, '_' and '-' */

  /* Optional. Loads the device's runtime. It is called before the other operations, and again on
   * each use of the adaptor until it has succeeded. */
  ecclDeviceFailure_t (*load)(void);
  /* Makes the adaptor's state for one ECCL stream, on the thread that creates it. */
  ecclDeviceFailure_t (*open)(void *nativeStream, void **queue);
  /* Called last, when every mark has been waited for and every hold released. */
  void (*close)(void *queue);

  /* Marks the end of the work that is now on the native queue, without waiting for that work.
   * Called on the thread that makes the ECCL call. */
  ecclDeviceFailure_t (*mark)(void *queue, void **mark);
  /* Returns when the work before the mark is done, or has failed, and frees the mark. */
  ecclDeviceFailure_t (*wait)(void *queue, void *mark);

  /* Optional, as a pair. `hold` keeps work that is queued later from starting until `release`. It
   * is called on the thread that makes the ECCL call, and must return at once. Holds are released
   * in order, possibly before the queue has reached them. Without this pair, ECCL's calls block
   * until they are complete.
   *
   * Leave the pair out if the program may not do everything while a queue is held, or if any call
   * of the runtime can wait for a held queue and meanwhile block the copies below. */
  ecclDeviceFailure_t (*hold)(void *queue, void **hold);
  ecclDeviceFailure_t (*release)(void *queue, void *hold);

  /* Each returns only when none of its copies is still in progress, even after a failure. They run
   * while the native queue is held, so they must neither use that queue nor wait for it. */
  ecclDeviceFailure_t (*copyToHost)(void *queue, const ecclDeviceCopy_t *copies, size_t count);
  ecclDeviceFailure_t (*copyToDevice)(void *queue, const ecclDeviceCopy_t *copies, size_t count);

  /* Optional, as a pair. They allocate and free pinned host memory, at most once for each queue.
   * Without this pair, staging memory comes from malloc. */
  ecclDeviceFailure_t (*allocateStaging)(void *queue, size_t bytes, void **memory);
  void (*freeStaging)(void *queue, void *memory);

  /* Optional. Returns non-zero if the host may read and write the buffer at this same address, from
   * a mark until the end of the mark's ECCL call. The library uses such a buffer without staging
   * it. */
  int (*isHostAccessible)(void *queue, const void *buffer, size_t bytes);

  const ecclDeviceTools_t *tools; /* optional */
} ecclDeviceAdaptor_t;

/* The symbol that a plugin defines. The adaptor NAME is loaded from libeccl_device_NAME.so, on the
 * dynamic loader's search path. A name that contains '/' is the path of such a file. A plugin need
 * not link with the library. */
extern const ecclDeviceAdaptor_t ecclDevicePlugin;

/* Registers an adaptor under its name, where it takes precedence over built-in adaptors and
 * plugins. The table must last as long as the process. Returns ecclInvalidUsage if another table
 * already has the name. */
ecclResult_t ecclDeviceAdaptorRegister(const ecclDeviceAdaptor_t *adaptor);

/* Finds and loads the adaptor that ecclStreamCreateFromDevice would use. The adaptor can hold a
 * queue if its `hold` is not NULL. Returns ecclInvalidArgument if no adaptor has that name, and
 * ecclDeviceError if its runtime does not load. Neither error is logged. */
ecclResult_t ecclDeviceAdaptorFind(const char *name, const ecclDeviceAdaptor_t **adaptor);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
