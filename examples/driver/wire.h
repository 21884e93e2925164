/* What forward.c and device.c say to each other over a socket. Each order has one answer. */
#include <errno.h>
#include <stdint.h>
#include <sys/socket.h>

enum {
  OPEN,     /* `count` settings follow. */
  ALLOCATE, /* `count` bytes, with `address` as their alignment. The answer is the address. */
  RELEASE,
  COPY_IN,  /* `count` bytes follow. */
  COPY_OUT, /* `count` bytes follow the answer. */
  RUN       /* Batches of instructions follow, each after its count, and then a count of 0. The answer is the time. */
};

struct order {
  uint64_t kind;
  uint64_t address;
  uint64_t count;
};

struct setting {
  char key[32];
  int64_t value;
};

struct answer {
  uint64_t value;
  char failure[248]; /* Empty if all went well. */
};

/* These two return 0 if the other side has gone. */

static inline int send_all(int socket, const void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t sent = send(socket, (const char*)bytes + done, count - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return 0;
    if (sent > 0) done += (size_t)sent;
  }
  return 1;
}

static inline int receive_all(int socket, void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t received = recv(socket, (char*)bytes + done, count - done, 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return 0;
    if (received > 0) done += (size_t)received;
  }
  return 1;
}
