#include "base/text_file.h"

#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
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

enum encoding { UTF_8, UTF_16_LITTLE, UTF_16_BIG };

struct decoder {
  const unsigned char *next, *end;
  enum encoding encoding;
};

/* Windows PowerShell writes UTF-16. Without a mark, the zero half of an ASCII character tells. */
static enum encoding encoding_of(const unsigned char *bytes, size_t count) {
  if (count >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])))
    return UTF_16_LITTLE;
  if (count >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1])))
    return UTF_16_BIG;
  return UTF_8;
}

static bool continues(const struct decoder *decoder, int index) {
  return index < decoder->end - decoder->next && (decoder->next[index] & 0xc0) == 0x80;
}

/* A byte that starts no sequence of two or three stands for itself. */
static unsigned next_character(struct decoder *decoder) {
  unsigned first = *decoder->next++;
  if (decoder->encoding != UTF_8 && decoder->next < decoder->end) {
    unsigned second = *decoder->next++;
    return decoder->encoding == UTF_16_LITTLE ? second << 8 | first : first << 8 | second;
  }
  if ((first & 0xe0) == 0xc0 && first >= 0xc2 && continues(decoder, 0))
    return (first & 0x1f) << 6 | (*decoder->next++ & 0x3f);
  if ((first & 0xf0) != 0xe0 || !continues(decoder, 0) || !continues(decoder, 1))
    return first;
  decoder->next += 2;
  return (first & 0x0f) << 12 | (decoder->next[-2] & 0x3f) << 6 | (decoder->next[-1] & 0x3f);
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

static void make_plain(char *text, size_t bytes) {
  const unsigned char *start = (const unsigned char *)text;
  struct decoder decoder = {start, start + bytes, encoding_of(start, bytes)};
  for (unsigned previous = 0; decoder.next < decoder.end;) {
    unsigned character = next_character(&decoder);
    if (character != '\n' || previous != '\r')
      *text++ = in_ascii(character);
    previous = character;
  }
  *text = '\0';
}

/* Returns why not, or NULL. `text` has room for one byte too many. */
static const char *read_all(int file, char *text, size_t *bytes) {
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0)
    return strerror(errno);
  /* It is read again for each communicator, which a pipe would not bear. */
  if (!S_ISREG(status.st_mode))
    return "it is not a regular file";
  for (ssize_t got; (got = read(file, text + *bytes, MAX_BYTES + 1 - *bytes)) != 0;) {
    if (got < 0 && errno != EINTR)
      return strerror(errno);
    *bytes += got > 0 ? (size_t)got : 0;
  }
  return *bytes > MAX_BYTES ? "it is longer than 1 MiB" : NULL;
}

ecclResult_t text_file_read(const char *setting, const char *path, char **text,
                            struct error *error) {
  char *buffer = malloc(MAX_BYTES + 1);
  if (!buffer)
    return error_no_memory(error);
  size_t bytes = 0;
  int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const char *obstacle = read_all(file, buffer, &bytes);
  if (file >= 0)
    close(file);
  if (obstacle) {
    free(buffer);
    return error_set(error, ecclInvalidArgument, "%s=\"%.300s\" cannot be read: %s", setting, path,
                     obstacle);
  }
  make_plain(buffer, bytes);
  *text = buffer;
  return ecclSuccess;
}
