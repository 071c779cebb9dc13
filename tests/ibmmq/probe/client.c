// Linked in place of IBM's client library, it makes a program's connections a client's.

#include <stdlib.h>

__attribute__((constructor)) static void become_a_client(void) {
  setenv("MQSEAL_SANDBOX_USER", "app", 1);
}
