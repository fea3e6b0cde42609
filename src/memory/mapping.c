#include "memory/mapping.h"

#include "base/system.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int mapping_create(size_t bytes) {
  if (!file_may_grow_to(bytes))
    return -1;
  int descriptor = memfd_create("eccl", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor >= 0 && (ftruncate(descriptor, (off_t)bytes) < 0 ||
                          fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0))
    descriptor_close(&descriptor);
  return descriptor;
}

bool mapping_open(struct mapping *mapping, int descriptor, bool is_inherited) {
  struct stat file;
  if (fstat(descriptor, &file) < 0)
    return false;
  void *base = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (base == MAP_FAILED)
    return false;
  *mapping = (struct mapping){base, (size_t)file.st_size};
  if (!is_inherited)
    madvise(base, mapping->bytes, MADV_DONTFORK);
  return true;
}

void mapping_close(struct mapping *mapping) {
  if (mapping->base)
    munmap(mapping->base, mapping->bytes);
}

void mapping_keep_local(const struct mapping *mapping) {
  int policy = MPOL_DEFAULT;
  if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) == 0 && policy == MPOL_DEFAULT)
    syscall(SYS_mbind, mapping->base, mapping->bytes, (unsigned long)MPOL_LOCAL, NULL, 0UL, 0UL);
}

size_t page_bytes(void) {
  return (size_t)getpagesize();
}
