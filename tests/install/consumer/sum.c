/* A user's program, which is valid as both C99 and C++. */
#include <eccl.h>

#include <stdio.h>

/* A program may define functions with the same names as the library's internal functions. */
int settings_read(void) {
  return 20;
}

int log_write(void) {
  return 22;
}

int main(void) {
  ecclComm_t comms[2];
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  int values[] = {settings_read(), log_write()};
  if (config.size != sizeof config || ecclCommInitAll(comms, 2) != ecclSuccess)
    return 1;
  ecclGroupStart();
  for (int rank = 0; rank < 2; rank++)
    ecclAllReduce(&values[rank], &values[rank], 1, ecclInt, ecclSum, comms[rank], NULL);
  ecclResult_t result = ecclGroupEnd();
  for (int rank = 0; rank < 2; rank++)
    ecclCommDestroy(comms[rank]);
  printf("%s %d %d\n", ecclGetErrorString(result), values[0], values[1]);
  return 0;
}
