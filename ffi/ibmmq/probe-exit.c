// The API exit through which probe.c sees a queue manager from inside.
//
// Data= names a file. Its first line is a wish, which probe.c writes, and the exit adds a line
// "KEY VALUE" for each thing that it sees. It leaves a connection alone until that opens the queue
// PROBE, since the queue manager's own processes load it too.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "mqi.h"

enum { AXP_REASON = 12, AXP_RESPONSE = 16, AXP_CALLER = 28, AXP_AREA = 32, AXP_DATA = 48 };
enum { AXP_TABLE = 232, AXC_USER = 12, USER_SIZE = 12 };
enum { IEP_CB = 48, IEP_GET = 128, IEP_OPEN = 160, IEP_XEP = 248 };
enum { MQXR_BEFORE = 1, MQXR_AFTER = 2, MQXR_CONNECTION = 3 };
enum { MQXF_TERM = 2, MQXF_OPEN = 6, MQXF_PUT = 9, MQXF_GET = 10, MQXF_DATA_CONV_ON_GET = 11 };
enum { MQXF_CB = 19, MQXF_CALLBACK = 21 };
enum { MQXCC_SUPPRESS_FUNCTION = -1, MQXCC_SKIP_FUNCTION = -2 };

typedef void (*Entry)(void);
typedef void Register(void *, Long, Long, Entry, void *, Long *, Long *);

typedef struct {
  bool is_probe;
  char first_user[USER_SIZE];
  // The exit's own handle, and the one that it stands in for.
  Long own, given_hobj;
  // How many messages the last consumer to be registered has been called for.
  Long calls;
  Structure cbd, copy, data;
  // The arguments that a before exit has replaced.
  void *given, *given_data;
} State;

static State *state_of(void *axp) { return POINTER(axp, AXP_AREA); }

static bool is_before(void *axp) { return LONG(axp, AXP_REASON) == MQXR_BEFORE; }

static Entry verb(void *axp, int offset) {
  Entry entry;
  memcpy(&entry, AT(POINTER(axp, AXP_TABLE), offset), sizeof entry);
  return entry;
}

static FILE *open_notes(void *axp, const char *mode) {
  char field[33] = "", path[33] = "";
  memcpy(field, AT(axp, AXP_DATA), 32);
  sscanf(field, "%32s", path);
  return state_of(axp)->is_probe ? fopen(path, mode) : NULL;
}

static void note_text(void *axp, const char *key, const char *text) {
  FILE *notes = open_notes(axp, "a");
  if (notes) {
    fprintf(notes, "%s %.12s\n", key, text);
    fclose(notes);
  }
}

static void note(void *axp, const char *key, Long value) {
  char text[12];
  snprintf(text, sizeof text, "%d", (int)value);
  note_text(axp, key, text);
}

static bool wishes(void *axp, const char *wish) {
  char word[32] = "";
  FILE *notes = open_notes(axp, "r");
  bool is_wished = notes && fscanf(notes, "%31s", word) == 1 && strcmp(word, wish) == 0;
  if (notes) {
    fclose(notes);
  }
  return is_wished;
}

static Long open_own(void *axp, Long hconn) {
  Structure od = queue_named("PROBE", "");
  Long code, reason;
  ((Open *)verb(axp, IEP_OPEN))(hconn, &od, MQOO_BROWSE, &state_of(axp)->own, &code, &reason);
  return reason;
}

static Long get(void *axp, Long hconn, Long hobj, Structure *gmo, Long room, Long *length) {
  Structure md = descriptor("", 0);
  Long code, reason;
  Get *call = (Get *)verb(axp, IEP_GET);
  call(hconn, hobj, &md, gmo, room, &state_of(axp)->data, length, &code, &reason);
  return reason;
}

// Browses on the exit's own handle the message that `gmo` found too long, and then removes it on
// the caller's. Notes and returns the first reason for failure, or 0.
static Long take(void *axp, Long hconn, Long hobj, void *gmo, Long *length) {
  Long reason = LONG(gmo, VERSION) < 3 ? MQRC_WRONG_GMO_VERSION : open_own(axp, hconn);
  if (reason == 0) {
    Structure browse = get_options(MQGMO_BROWSE_FIRST, AT(gmo, GMO_TOKEN));
    reason = get(axp, hconn, state_of(axp)->own, &browse, sizeof(Structure), length);
  }
  if (reason == 0) {
    Structure removal = get_options(LONG(gmo, OPTIONS) & MQGMO_SYNCPOINT, AT(gmo, GMO_TOKEN));
    reason = get(axp, hconn, hobj, &removal, sizeof(Structure), length);
  }
  note(axp, "took", reason);
  return reason;
}

static void on_open(void *axp, void *axc, Long *hconn, void **od) {
  State *state = state_of(axp);
  (void)axc, (void)hconn;
  if (!is_before(axp)) {
    *od = *od == &state->copy ? state->given : *od;
    return;
  }
  const char *name = *od ? AT(*od, OD_NAME) : "";
  state->is_probe |= strncmp(name, "PROBE", 5) == 0 && (name[5] == ' ' || name[5] == 0);
  note(axp, "caller", LONG(axp, AXP_CALLER));
  if (*od && wishes(axp, "reselect") && LONG(*od, VERSION) >= 4) {
    memcpy(&state->copy, *od, OD_SIZE);
    set_text(AT(&state->copy, OD_SELECTOR), "n = 2");
    state->given = *od, *od = &state->copy;
  }
}

static void on_put(void *axp, void *axc, Long *hconn, Long *hobj, void **md, void **pmo,
                   Long *length, void **data, Long *code, Long *reason) {
  (void)hconn, (void)hobj, (void)length, (void)data;
  if (!is_before(axp)) {
    note(axp, "after-put", 1);
    return;
  }
  note_text(axp, "user", AT(axc, AXC_USER));
  note(axp, "user-changed", memcmp(state_of(axp)->first_user, AT(axc, AXC_USER), USER_SIZE) != 0);
  note(axp, "rfh2", *md && memcmp(AT(*md, MD_FORMAT), "MQHRF2", 6) == 0);
  note(axp, "handle", *pmo && LONG(*pmo, VERSION) >= 3 && POINTER(*pmo, PMO_NEW_HANDLE));
  if (wishes(axp, "skip")) {
    LONG(axp, AXP_RESPONSE) = MQXCC_SKIP_FUNCTION;
    *code = MQCC_FAILED, *reason = MQRC_SECURITY_ERROR;
  }
}

static void on_get(void *axp, void *axc, Long *hconn, Long *hobj, void **md, void **gmo, Long *room,
                   void **data, Long **length, Long *code, Long *reason) {
  Long size = 0;
  (void)axc, (void)md;
  note(axp, "get", 1);
  if (is_before(axp) && wishes(axp, "answer")) {
    Structure empty = get_options(0, NULL);
    Long why = get(axp, *hconn, *hobj, &empty, 0, &size);
    why = why == MQRC_TRUNCATED_MSG_FAILED ? take(axp, *hconn, *hobj, &empty, &size) : why;
    if (why == 0 && size <= *room) {
      memcpy(*data, &state_of(axp)->data, (size_t)size);
      **length = size;
    }
    if (LONG(*gmo, VERSION) >= 3) {
      LONG(*gmo, GMO_RETURNED) = why ? 0 : size;
    }
    LONG(axp, AXP_RESPONSE) = MQXCC_SKIP_FUNCTION;
    *code = why ? MQCC_FAILED : 0, *reason = why;
  } else if (!is_before(axp) && wishes(axp, "take") && *reason == MQRC_TRUNCATED_MSG_FAILED) {
    take(axp, *hconn, *hobj, *gmo, &size);
  }
}

static void on_conversion(void *axp, void *axc, Long *hconn, Long *hobj, void **md, void **gmo,
                          Long *room, void **data) {
  (void)axc, (void)hconn, (void)hobj, (void)md, (void)gmo;
  note(axp, "conversion", 1);
  if (wishes(axp, "swap") && *room <= (Long)sizeof(Structure)) {
    *data = strcpy(state_of(axp)->data.bytes, "swapped");
  }
}

static void on_register(void *axp, void *axc, Long *hconn, Long *operation, void **cbd, Long *hobj) {
  State *state = state_of(axp);
  (void)axc;
  if (!(*operation & MQOP_REGISTER) || !*cbd || LONG(*cbd, CBD_TYPE) != MQCBT_MESSAGE_CONSUMER) {
    return;
  }
  if (!is_before(axp)) {
    *hobj = state->given_hobj;
    return;
  }
  memcpy(&state->cbd, *cbd, CBD_SIZE);
  state->calls = 0, state->given_hobj = *hobj;
  if (wishes(axp, "move") && open_own(axp, *hconn) == 0) {
    *hobj = state->own;
  }
}

// MQCB for the consumer that is being called, with no room for a message.
static void manage(void *axp, Long hconn, Long operation, Long hobj) {
  Structure cbd = state_of(axp)->cbd, md = descriptor("", 0), gmo = get_options(0, NULL);
  Long code, reason;
  LONG(&cbd, CBD_LIMIT) = 0;
  ((Manage *)verb(axp, IEP_CB))(hconn, operation, &cbd, hobj, &md, &gmo, &code, &reason);
  note(axp, "managed", reason);
}

static void on_callback(void *axp, void *axc, Long *hconn, void **md, void **gmo, void **data,
                        void **cbc) {
  State *state = state_of(axp);
  Long type = LONG(*cbc, CBC_TYPE), hobj = LONG(*cbc, CBC_HOBJ), reason = LONG(*cbc, CBC_REASON);
  Long size;
  (void)axc, (void)md;
  if (!is_before(axp) && *cbc == &state->copy) {
    *cbc = state->given, *data = state->given_data;
  }
  if (!is_before(axp) || (type != MQCBCT_MSG_REMOVED && type != MQCBCT_MSG_NOT_REMOVED)) {
    return;
  }
  note(axp, "callback-reason", reason);
  note(axp, "moved", hobj == state->own);
  note(axp, "callback", ++state->calls);
  if (state->calls > 1) {
    return;
  }
  if (wishes(axp, "take") && reason == MQRC_TRUNCATED_MSG_FAILED) {
    take(axp, *hconn, hobj, *gmo, &size);
  } else if (wishes(axp, "resume")) {
    manage(axp, *hconn, MQOP_RESUME, hobj);
  } else if (wishes(axp, "register")) {
    manage(axp, *hconn, MQOP_REGISTER, hobj);
  } else if (wishes(axp, "suppress")) {
    LONG(axp, AXP_RESPONSE) = MQXCC_SUPPRESS_FUNCTION;
  } else if (wishes(axp, "replace") || wishes(axp, "move")) {
    memcpy(&state->copy, *cbc, LONG(*cbc, VERSION) < 2 ? 56 : 64);
    state->given = *cbc, state->given_data = *data;
    *cbc = &state->copy, *data = strcpy(state->data.bytes, "new");
    LONG(*cbc, CBC_HOBJ) = state->given_hobj;
    LONG(*cbc, CBC_LENGTH) = LONG(*cbc, CBC_ROOM) = 3;
    if (LONG(*gmo, VERSION) >= 3) {
      LONG(*gmo, GMO_RETURNED) = 3;
    }
  }
}

static void on_end(void *axp) { free(state_of(axp)); }

void MQStart(void) {}

void ProbeInit(void *axp, void *axc, Long *code, Long *reason) {
  Register *xep = (Register *)verb(axp, IEP_XEP);
  void *table = POINTER(axp, AXP_TABLE);
  State *state = POINTER(axp, AXP_AREA) = calloc(1, sizeof(State));
  if (!state) {
    return;
  }
  memcpy(state->first_user, AT(axc, AXC_USER), USER_SIZE);
  for (Long when = MQXR_BEFORE; when <= MQXR_AFTER; when++) {
    xep(table, when, MQXF_OPEN, (Entry)on_open, NULL, code, reason);
    xep(table, when, MQXF_PUT, (Entry)on_put, NULL, code, reason);
    xep(table, when, MQXF_GET, (Entry)on_get, NULL, code, reason);
    xep(table, when, MQXF_CB, (Entry)on_register, NULL, code, reason);
    xep(table, when, MQXF_CALLBACK, (Entry)on_callback, NULL, code, reason);
  }
  xep(table, MQXR_BEFORE, MQXF_DATA_CONV_ON_GET, (Entry)on_conversion, NULL, code, reason);
  xep(table, MQXR_CONNECTION, MQXF_TERM, (Entry)on_end, NULL, code, reason);
}
