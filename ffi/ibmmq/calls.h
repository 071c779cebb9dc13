// The calls that probe.c and trial.c share. Each run of either answers one question on one line.

#ifndef CALLS_H
#define CALLS_H

#define _POSIX_C_SOURCE 200809L

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "mqi.h"

// The limits on a wait for a message and on a whole run, which SIGALRM ends.
enum { WAIT_MILLISECONDS = 5000, RUN_SECONDS = 30 };
enum { ROOM = 1024, MOST_HEARD = 8 };

typedef struct {
  const char *id;
  void (*ask)(void);
} Question;

// What a get or a call to the consumer gave.
typedef struct {
  Long reason, length;
  Structure md, gmo;
  char data[ROOM];
} Message;

static Long hconn, code, reason;
static Message heard[MOST_HEARD];
static atomic_int heard_count;

// Ends the run with a word, and a reason code unless that is 0.
static inline _Noreturn void answer(const char *word, Long why) {
  printf(why ? "%s %d\n" : "%s\n", word, (int)why);
  fflush(stdout);
  MQDISC(&hconn, &code, &reason);
  exit(0);
}

static inline _Noreturn void answer_whether(bool holds) { answer(holds ? "yes" : "no", 0); }

// After a call without which the question cannot be asked.
static inline void require_success(void) {
  if (code == MQCC_FAILED) {
    answer("error", reason);
  }
}

// Connects, and returns the question with this id.
static inline const Question *begin(const char *manager, const Question *all, const char *id) {
  char name[49];
  alarm(RUN_SECONDS);
  while (all->id && strcmp(all->id, id) != 0) {
    all++;
  }
  if (!all->id) {
    fprintf(stderr, "there is no question %s\n", id);
    exit(2);
  }
  snprintf(name, sizeof name, "%-48s", manager);
  MQCONN(name, &hconn, &code, &reason);
  require_success();
  return all;
}

static inline Long open_object(Structure od, Long options) {
  Long hobj = 0;
  MQOPEN(hconn, &od, options, &hobj, &code, &reason);
  require_success();
  return hobj;
}

static inline int64_t new_handle(void) {
  Structure options = structure("CMHO", 1);
  int64_t handle = 0;
  MQCRTMH(hconn, &options, &handle, &code, &reason);
  require_success();
  return handle;
}

static inline Structure value_options(const char *id) {
  Structure options = structure(id, 1);
  LONG(&options, VALUE_ENCODING) = MQENC_NATIVE, LONG(&options, VALUE_CCSID) = MQCCSI_APPL;
  return options;
}

static inline void set_property(int64_t handle, const char *name, Long type, Long length,
                                const void *value) {
  Structure options = value_options("SMPO"), pd = structure("PD  ", 1), charv = {{0}};
  LONG(&pd, PD_SUPPORT) = 1, LONG(&pd, PD_COPY) = 22;
  set_text(&charv, name);
  MQSETMP(hconn, handle, &options, &charv, &pd, type, length, value, &code, &reason);
  require_success();
}

// A handle that has the property n.
static inline int64_t numbered(Long n) {
  int64_t handle = new_handle();
  set_property(handle, "n", MQTYPE_INT32, sizeof n, &n);
  return handle;
}

static inline void put(Long hobj, Structure *md, int64_t handle, const char *text) {
  Structure pmo = structure("PMO ", 3);
  LONG(&pmo, OPTIONS) = MQPMO_NO_SYNCPOINT, LONG(&pmo, PMO_LEVEL) = 9;
  memcpy(AT(&pmo, PMO_NEW_HANDLE), &handle, sizeof handle);
  MQPUT(hconn, hobj, md, &pmo, (Long)strlen(text), text, &code, &reason);
}

static inline Message get_with(Long hobj, Structure gmo, Long ccsid, Long room) {
  Message got = {.md = descriptor("", ccsid), .gmo = gmo};
  LONG(&got.gmo, GMO_WAIT) = WAIT_MILLISECONDS;
  MQGET(hconn, hobj, &got.md, &got.gmo, room, got.data, &got.length, &code, &reason);
  got.reason = reason;
  return got;
}

static inline Message get(Long hobj, Long options) {
  return get_with(hobj, get_options(options, NULL), 0, ROOM);
}

// Removes what an earlier question left.
static inline void drain(Long hobj) {
  for (int left = 100; left > 0 && get(hobj, 0).reason != MQRC_NO_MSG_AVAILABLE; left--) {
  }
}

// Whether this text is all that follows the message's RFH2, if it has one.
static inline bool holds_text(const Message *message, const char *text) {
  Long start = message->length - (Long)strlen(text);
  bool has_header = memcmp(AT(&message->md, MD_FORMAT), "MQHRF2", 6) == 0;
  return message->reason == 0 && message->length <= ROOM && (has_header ? start > 0 : start == 0) &&
         memcmp(message->data + start, text, strlen(text)) == 0;
}

static inline void hear(Long connection, void *md, void *gmo, void *data, void *cbc) {
  Long type = LONG(cbc, CBC_TYPE), why = LONG(cbc, CBC_REASON);
  bool has_message = type == MQCBCT_MSG_REMOVED || type == MQCBCT_MSG_NOT_REMOVED;
  (void)connection, (void)md, (void)gmo;
  if (why == MQRC_NO_MSG_AVAILABLE || !(has_message || why) || heard_count == MOST_HEARD) {
    return;
  }
  Message *message = &heard[heard_count];
  message->reason = why, message->length = LONG(cbc, CBC_LENGTH);
  if (why == 0 && data && message->length > 0 && message->length <= ROOM) {
    memcpy(message->data, data, (size_t)message->length);
  }
  heard_count++;
}

// Runs a consumer, which fills `heard`, until it has had `enough` or the wait is over. Returns the
// reason for which it could not be registered, or 0.
static inline Long consume(Long hobj, Long options, Long limit, bool (*enough)(void)) {
  Structure cbd = structure("CBD ", 1), control = structure("CTLO", 1), md = descriptor("", 0);
  Structure gmo = get_options(options | MQGMO_WAIT, NULL);
  void (*function)(Long, void *, void *, void *, void *) = hear;
  LONG(&gmo, GMO_WAIT) = WAIT_MILLISECONDS;
  LONG(&cbd, CBD_TYPE) = MQCBT_MESSAGE_CONSUMER, LONG(&cbd, CBD_LIMIT) = limit;
  memcpy(AT(&cbd, CBD_FUNCTION), &function, sizeof function);
  MQCB(hconn, MQOP_REGISTER, &cbd, hobj, &md, &gmo, &code, &reason);
  if (code == MQCC_FAILED) {
    return reason;
  }
  MQCTL(hconn, MQOP_START, &control, &code, &reason);
  require_success();
  for (int waited = 0; waited < WAIT_MILLISECONDS && !enough(); waited += 2) {
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
  }
  MQCTL(hconn, MQOP_STOP, &control, &code, &reason);
  require_success();
  return 0;
}

#endif
