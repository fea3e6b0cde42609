/* dlopen gives a second instance only of another file, so the library is copied into memory.
 * dlmopen would need no copy, but it loads a second libc, which is unsafe with threads or fork. */
#include "base/private_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without its name, the copy is never given to another library that needs the original. With
 * DT_SYMBOLIC, it calls its own functions and not the original's. */
static void detach_from_original(Elf64_Dyn *entry) {
  for (; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_SONAME)
      *entry = (Elf64_Dyn){.d_tag = DT_SYMBOLIC};
}

/* The loader does not look up a local symbol, and does not relocate an absolute one. */
static void replace_symbols(Elf64_Sym *symbols, size_t count, const char *names,
                            const struct replacement *replacements) {
  for (Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
    for (const struct replacement *own = replacements; own->name; own++)
      if (strcmp(names + symbol->st_name, own->name) == 0)
        *symbol = (Elf64_Sym){symbol->st_name, ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                              .st_shndx = SHN_ABS, .st_value = own->address};
}

static bool edit_copy(int copy, size_t bytes, const struct replacement *replacements) {
  char *file = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0);
  if (file == MAP_FAILED)
    return false;
  const Elf64_Ehdr *header = (void *)file;
  const Elf64_Shdr *sections = (void *)(file + header->e_shoff);
  bool has_sections = header->e_shnum > 0;
  for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
    void *content = file + section->sh_offset;
    if (section->sh_type == SHT_DYNAMIC)
      detach_from_original(content);
    else if (section->sh_type == SHT_DYNSYM)
      replace_symbols(content, section->sh_size / sizeof(Elf64_Sym),
                      file + sections[section->sh_link].sh_offset, replacements);
  }
  munmap(file, bytes);
  return has_sections;
}

/* Returns the file's length, or 0. */
static size_t copy_file(int copy, const char *path) {
  int original = open(path, O_RDONLY | O_CLOEXEC);
  if (original < 0)
    return 0;
  struct stat status;
  bool is_copied = fstat(original, &status) == 0 &&
                   sendfile(copy, original, NULL, (size_t)status.st_size) == status.st_size;
  close(original);
  return is_copied ? (size_t)status.st_size : 0;
}

/* A debugger opens the same path, and would take /proc/self for itself. */
static void *load_descriptor(int copy) {
  char process[PATH_MAX];
  char path[2 * PATH_MAX];
  if (!realpath("/proc/self", process))
    return NULL;
  (void)snprintf(path, sizeof path, "%s/fd/%d", process, copy);
  return dlopen(path, RTLD_NOW);
}

void *private_library_load(void *loaded, const struct replacement *replacements) {
  const struct link_map *original = NULL;
  if (dlinfo(loaded, RTLD_DI_LINKMAP, &original) < 0)
    return NULL;
  int copy = memfd_create(basename(original->l_name), MFD_CLOEXEC);
  if (copy < 0)
    return NULL;
  size_t bytes = copy_file(copy, original->l_name);
  void *instance = bytes && edit_copy(copy, bytes, replacements) ? load_descriptor(copy) : NULL;
  /* The loader knows the instance by its path, so the descriptor's number must not be reused. */
  if (!instance)
    close(copy);
  return instance;
}
