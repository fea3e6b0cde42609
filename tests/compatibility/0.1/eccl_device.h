/* ECCL: the interface between the library and an accelerator.
 *
 * A program that only uses a device needs ecclStreamCreateFromDevice, in <eccl.h>. This header is
 * for those who add one, and for tools and frameworks that work with any. */
#ifndef ECCL_DEVICE_H
#define ECCL_DEVICE_H

#include <eccl.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* Later versions only append to the tables, and the library takes all earlier ones. */
#define ECCL_DEVICE_ADAPTOR_VERSION 1

/* NULL for a success. Any other value says what went wrong, and must stay valid until the thread
 * next calls the adaptor. The user gets it as the text of an ecclDeviceError. */
typedef const char *ecclDeviceFailure_t;

typedef struct {
  void *host;   /* within the memory from allocateStaging */
  void *device; /* at any byte of a user's buffer */
  size_t bytes; /* never 0 */
} ecclDeviceCopy_t;

/* What eccl-perf and the adaptor tests need in order to stand in for a program. The library itself
 * calls none of these. */
typedef struct {
  /* An in-order queue on device `index`, taken modulo the number of devices. */
  ecclDeviceFailure_t (*createStream)(int index, void **nativeStream);
  void (*destroyStream)(void *nativeStream);
  /* Memory that every queue of the same device can use. */
  ecclDeviceFailure_t (*allocateBuffer)(void *nativeStream, size_t bytes, void **buffer);
  void (*freeBuffer)(void *nativeStream, void *buffer);
  /* Queues a copy. Either side may be host memory, which lasts until `synchronize`; only then may
   * it wait. */
  ecclDeviceFailure_t (*copy)(void *nativeStream, void *to, const void *from, size_t bytes);
  ecclDeviceFailure_t (*synchronize)(void *nativeStream);
} ecclDeviceTools_t;

/* For each call on a device stream, the library marks the native queue and holds it. A thread of
 * the library waits for the mark, the data moves, and the hold is released.
 *
 * Operations are called on any thread, with no lock held, and may block where they do not say
 * otherwise. Those of one `queue` overlap, but none overlaps another call of itself. */
typedef struct {
  int version;      /* ECCL_DEVICE_ADAPTOR_VERSION */
  const char *name; /* letters, digits, '_' and '-' */

  /* Optional. Loads the device's runtime; called before other operations until it has succeeded. */
  ecclDeviceFailure_t (*load)(void);
  /* Makes the adaptor's state for one ECCL stream, on the thread that creates it. */
  ecclDeviceFailure_t (*open)(void *nativeStream, void **queue);
  /* Called last, when every mark has been waited for and every hold released. */
  void (*close)(void *queue);

  /* Notes the end of the work that is on the native queue, without waiting for it. Called on the
   * thread that makes the ECCL call. */
  ecclDeviceFailure_t (*mark)(void *queue, void **mark);
  /* Returns when the work before the mark is done, or has failed, and frees the mark. */
  ecclDeviceFailure_t (*wait)(void *queue, void *mark);

  /* Optional, as a pair. `hold` returns at once, on the thread that makes the ECCL call, and keeps
   * work that is queued later from starting until `release`. Holds are released in order, perhaps
   * before the queue has come to them. Without these, calls block until they are complete. */
  ecclDeviceFailure_t (*hold)(void *queue, void **hold);
  ecclDeviceFailure_t (*release)(void *queue, void *hold);

  /* Each returns when none of the copies is under way any more, even if it fails. They run while
   * the native queue is held, so they must neither use it nor wait for it. */
  ecclDeviceFailure_t (*copyToHost)(void *queue, const ecclDeviceCopy_t *copies, size_t count);
  ecclDeviceFailure_t (*copyToDevice)(void *queue, const ecclDeviceCopy_t *copies, size_t count);

  /* Optional, as a pair. Pinned host memory, asked for at most once for a queue; without these it
   * comes from malloc. */
  ecclDeviceFailure_t (*allocateStaging)(void *queue, size_t bytes, void **memory);
  void (*freeStaging)(void *queue, void *memory);

  /* Optional. Non-zero if the host may read and write the buffer at this very address between a
   * mark and the release that follows it. Such a buffer is used without a copy. */
  int (*isHostAccessible)(void *queue, const void *buffer, size_t bytes);

  const ecclDeviceTools_t *tools; /* optional */
} ecclDeviceAdaptor_t;

/* What a plugin defines. The adaptor NAME is looked for in libeccl_device_NAME.so, wherever the
 * dynamic loader searches; a name with a '/' is the path of such a file. A plugin need not link
 * with the library. */
extern const ecclDeviceAdaptor_t ecclDevicePlugin;

/* Makes an adaptor known by its name, ahead of the built-in ones and of plugins. The table must
 * last as long as the process. A name that is in use by another table gives ecclInvalidUsage. */
ecclResult_t ecclDeviceAdaptorRegister(const ecclDeviceAdaptor_t *adaptor);

/* The adaptor that ecclStreamCreateFromDevice would use, loaded. It can hold a queue if its `hold`
 * is not NULL. Gives ecclInvalidArgument if there is none of that name, ecclDeviceError if its
 * runtime does not load, and logs neither. */
ecclResult_t ecclDeviceAdaptorFind(const char *name, const ecclDeviceAdaptor_t **adaptor);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
