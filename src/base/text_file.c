#include "base/text_file.h"

#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES MIB

enum {
  DOS_END_OF_FILE = 0x1a,
  NO_BREAK_SPACE = 0xa0,
  BYTE_ORDER_MARK = 0xfeff,
};

/* Windows PowerShell writes UTF-16. Without a byte order mark, the zero byte of the first ASCII
 * character shows the order. UCS-2 is enough here, and glibc has it without loading a module. */
static const char *encoding_of(const unsigned char *bytes, size_t count) {
  if (count >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])))
    return "UCS-2LE";
  if (count >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1])))
    return "UCS-2BE";
  return "UTF-8";
}

static char in_ascii(unsigned character) {
  if (character == '\n' || character == '\t' || (character >= ' ' && character <= '~'))
    return (char)character;
  if (character == '\r')
    return '\n';
  bool is_typographic_space =
      (character >= 0x2000 && character <= 0x200b) || character == 0x202f || character == 0x3000;
  bool is_blank = is_typographic_space || character == NO_BREAK_SPACE ||
                  character == BYTE_ORDER_MARK || character == DOS_END_OF_FILE || character == '\f';
  return is_blank ? ' ' : '?';
}

/* Converts in place. Returns false, with errno set, if iconv cannot start. */
static bool convert_to_ascii(char *text, size_t bytes) {
  const char *encoding = encoding_of((unsigned char *)text, bytes);
  iconv_t decoder = iconv_open("WCHAR_T", encoding);
  if ((intptr_t)decoder == -1)
    return false;
  wchar_t previous = 0;
  for (char *next = text, *end = text + bytes; next < end;) {
    wchar_t character;
    size_t space = sizeof character;
    iconv(decoder, &next, &(size_t){(size_t)(end - next)}, &(char *){(char *)&character}, &space);
    if (space > 0) {
      /* Invalid UTF-8 is read as Latin-1. Half of a UTF-16 surrogate pair becomes '?'. */
      bool is_utf8 = strcmp(encoding, "UTF-8") == 0;
      character = is_utf8 ? (unsigned char)*next : '?';
      next += is_utf8 ? 1 : 2;
    }
    if (character != '\n' || previous != '\r')
      *text++ = in_ascii((unsigned)character);
    previous = character;
  }
  *text = '\0';
  iconv_close(decoder);
  return true;
}

/* Returns NULL, or the reason for a failure. `text` has space for MAX_BYTES + 1 bytes. */
static const char *read_text(int file, char *text) {
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0)
    return strerror(errno);
  /* The file is read again for each communicator, which would not work with a pipe. */
  if (!S_ISREG(status.st_mode))
    return "it is not a regular file";
  size_t bytes = 0;
  for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(file, text + bytes, MAX_BYTES + 1 - bytes)));) {
    if (got < 0)
      return strerror(errno);
    bytes += (size_t)got;
  }
  if (bytes > MAX_BYTES)
    return "it is longer than 1 MiB";
  return convert_to_ascii(text, bytes) ? NULL : strerror(errno);
}

ecclResult_t text_file_read(const char *setting, const char *path, char **text,
                            struct error *error) {
  char *buffer = malloc(MAX_BYTES + 1);
  if (!buffer)
    return error_no_memory(error);
  int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const char *failure = read_text(file, buffer);
  if (file >= 0)
    close(file);
  if (failure) {
    free(buffer);
    return error_set(error, ecclInvalidArgument, "%s=\"%.300s\" cannot be read: %s", setting, path,
                     failure);
  }
  *text = buffer;
  return ecclSuccess;
}
