// Finds out what a queue manager does where IBM's documentation leaves room. check.sh runs it.
//
// With -DPROBE_EXIT it is an API exit, which notes each thing that it sees in the file that Data=
// names. Without, it is the program that makes the calls and reads those notes:
//
//   probe QUEUE_MANAGER QUEUE NOTES
//
// It names fields by their offsets on Linux x86-64, so that it builds without IBM's headers.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONG(structure, offset) (*(int32_t *)((char *)(structure) + (offset)))
#define POINTER(structure, offset) (*(void **)((char *)(structure) + (offset)))
#define AT(structure, offset) ((char *)(structure) + (offset))

enum { GMO_OPTIONS = 8, GMO_WAIT = 12, GMO_MATCH = 72, GMO_TOKEN = 80, MD_CCSID = 28, MD_FORMAT = 32 };
enum { SYNCPOINT = 2, BROWSE_FIRST = 16, ACCEPT_TRUNCATED = 64, CONVERT = 16384, BY_TOKEN = 32 };
enum { MARK = 1 << 20, UNMARKED = 1 << 24, TRUNCATED_FAILED = 2080 };
// The program asks the exit for something by the wait interval of a get that does not wait.
enum { PLEASE_SKIP = 7001, PLEASE_SWAP, PLEASE_GET_BY_TOKEN };

typedef void Get(int32_t, int32_t, void *, void *, int32_t, void *, int32_t *, int32_t *, int32_t *);

#ifdef PROBE_EXIT

static void note(void *axp, const char *text) {
  char path[33] = "";
  sscanf(AT(axp, 48), "%32s", path);
  FILE *notes = fopen(path, "a");
  if (notes) {
    fprintf(notes, "%s\n", text);
    fclose(notes);
  }
}

static void on_get(void *axp, void *axc, int32_t *hconn, int32_t *hobj, void **md, void **gmo,
                   int32_t *room, void **buffer, int32_t **length, int32_t *code, int32_t *reason) {
  static char swapped[64] = "swapped";
  int32_t wish = LONG(*gmo, GMO_WAIT), is_before = LONG(axp, 12) == 1;
  (void)axc, (void)room, (void)length;
  if (LONG(axp, 240) == 11) {
    note(axp, "conversion exit");
    *buffer = wish == PLEASE_SWAP ? swapped : *buffer;
    return;
  }
  note(axp, is_before ? "before get" : "after get");
  if (is_before && wish == PLEASE_SKIP) {
    LONG(axp, 16) = -2, *code = 2, *reason = 2063;
  } else if (!is_before && wish == PLEASE_GET_BY_TOKEN && *reason == TRUNCATED_FAILED) {
    int32_t options[28], size, own_code, own_reason;
    Get *get;
    memcpy(options, *gmo, sizeof options);
    memcpy(&get, AT(POINTER(axp, 232), 128), sizeof get);
    LONG(options, GMO_MATCH) = BY_TOKEN;
    get(*hconn, *hobj, *md, options, sizeof swapped - 8, swapped + 8, &size, &own_code, &own_reason);
    note(axp, own_code == 0 ? "got by token" : "failed by token");
  }
}

static void on_put(void *axp, void *axc, int32_t *hconn, int32_t *hobj, void **md, void **pmo) {
  char user[32];
  (void)hconn, (void)hobj;
  snprintf(user, sizeof user, "user %.12s", AT(axc, 12));
  note(axp, user);
  if (memcmp(AT(*md, MD_FORMAT), "MQHRF2", 6) == 0) {
    note(axp, "in an RFH2");
  } else if (LONG(*pmo, 4) >= 3 && POINTER(*pmo, 168)) {
    note(axp, "in a handle");
  }
}

static void on_callback(void *axp) { note(axp, "callback"); }

void MQStart(void) {}

void ProbeInit(void *axp, void *axc, int32_t *code, int32_t *reason) {
  typedef void (*Entry)(void);
  void (*xep)(void *, int32_t, int32_t, Entry, void *, int32_t *, int32_t *);
  void *table = POINTER(axp, 232);
  (void)axc;
  memcpy(&xep, AT(table, 248), sizeof xep);
  xep(table, 1, 10, (Entry)on_get, NULL, code, reason);
  xep(table, 2, 10, (Entry)on_get, NULL, code, reason);
  xep(table, 1, 11, (Entry)on_get, NULL, code, reason);
  xep(table, 1, 9, (Entry)on_put, NULL, code, reason);
  xep(table, 1, 21, (Entry)on_callback, NULL, code, reason);
}

#else

void MQCONN(const char *, int32_t *, int32_t *, int32_t *);
void MQOPEN(int32_t, void *, int32_t, int32_t *, int32_t *, int32_t *);
void MQPUT(int32_t, int32_t, void *, void *, int32_t, const void *, int32_t *, int32_t *);
void MQBACK(int32_t, int32_t *, int32_t *);
void MQDISC(int32_t *, int32_t *, int32_t *);
void MQCRTMH(int32_t, void *, int64_t *, int32_t *, int32_t *);
void MQSETMP(int32_t, int64_t, void *, void *, void *, int32_t, int32_t, const void *, int32_t *, int32_t *);
Get MQGET;

static int32_t hconn, hobj, code, reason;
static const char *notes_path;
static char notes[4096], buffer[64];

// A structure of zeros, which is freed when the program ends.
static void *structure(const char *id, int32_t version) {
  void *all = calloc(1, 512);
  memcpy(all, id, 4);
  LONG(all, 4) = version;
  return all;
}

static void *descriptor(const char *format, int32_t ccsid) {
  void *md = structure("MD  ", 2);
  LONG(md, 12) = 8, LONG(md, 16) = -1, LONG(md, 24) = 546, LONG(md, MD_CCSID) = ccsid;
  LONG(md, 348) = 1, LONG(md, 360) = -1;
  memcpy(AT(md, MD_FORMAT), format, 8);
  return md;
}

static void take_notes(void) {
  FILE *file = fopen(notes_path, "r");
  notes[file ? fread(notes, 1, sizeof notes - 1, file) : 0] = 0;
  if (file && (file = freopen(notes_path, "w", file))) {
    fclose(file);
  }
}

static void put(const char *format, int64_t handle) {
  void *pmo = structure("PMO ", 3);
  memcpy(AT(pmo, 168), &handle, sizeof handle);
  MQPUT(hconn, hobj, descriptor(format, 819), pmo, 7, "message", &code, &reason);
  take_notes();
}

static void get(int32_t options, int32_t ccsid, int32_t room, int32_t wish) {
  void *gmo = structure("GMO ", 4);
  int32_t length;
  LONG(gmo, GMO_OPTIONS) = options | 1 << 26, LONG(gmo, GMO_WAIT) = wish;
  memset(buffer, 0, sizeof buffer);
  MQGET(hconn, hobj, descriptor("        ", ccsid), gmo, room, buffer, &length, &code, &reason);
  take_notes();
}

static void say(const char *question, int answer) { printf("%-3s  %s\n", answer ? "yes" : "no", question); }

static void conversion(const char *when, const char *format, int32_t options, int32_t ccsid, int32_t room) {
  char question[100];
  put(format, 0);
  get(options | ACCEPT_TRUNCATED, ccsid, room, 0);
  snprintf(question, sizeof question, "DATA_CONV_ON_GET runs %s", when);
  say(question, strstr(notes, "conversion exit") != NULL);
}

int main(int argc, char **argv) {
  char name[49];
  if (argc != 4) {
    return 2;
  }
  notes_path = argv[3];
  snprintf(name, sizeof name, "%-48s", argv[1]);
  MQCONN(name, &hconn, &code, &reason);
  void *od = structure("OD  ", 1);
  LONG(od, 8) = 1;
  snprintf(AT(od, 12), 48, "%s", argv[2]);
  if (code != 2) {
    MQOPEN(hconn, od, 2 | 8 | 16, &hobj, &code, &reason);
  }
  if (code == 2) {
    printf("cannot open %s: reason %d\n", argv[2], (int)reason);
    return 1;
  }

  conversion("for a message that needs converting", "MQSTR   ", CONVERT, 500, 64);
  conversion("without MQGMO_CONVERT", "MQSTR   ", 0, 500, 64);
  conversion("on a blank Format", "        ", CONVERT, 500, 64);
  conversion("when the character sets agree", "MQSTR   ", CONVERT, 819, 64);
  conversion("on a truncated message", "MQSTR   ", CONVERT, 500, 3);
  conversion("on an empty buffer", "MQSTR   ", CONVERT, 500, 0);
  put("MQSTR   ", 0);
  get(CONVERT, 500, 64, PLEASE_SWAP);
  // In EBCDIC, "message" starts with this byte.
  say("it may point the call at another buffer", buffer[0] != '\x94');
  say("a get reaches the exit as GET", strstr(notes, "before get") != NULL);
  say("a get reaches the exit as CALLBACK", strstr(notes, "callback") != NULL);
  get(0, 0, 64, PLEASE_SKIP);
  say("SKIP_FUNCTION keeps the exit's reason (mqseal needs this)", reason == 2063);
  say("the after exit follows SKIP_FUNCTION", strstr(notes, "after get") != NULL);

  put("MQSTR   ", 0);
  get(SYNCPOINT, 0, 0, PLEASE_GET_BY_TOKEN);
  say("an after exit can get by the token that 2080 gave (mqseal needs this)", strstr(notes, "got by token") != NULL);
  MQBACK(hconn, &code, &reason);
  get(BROWSE_FIRST | MARK, 0, 64, 0);
  say("that get was in the caller's unit of work (mqseal needs this)", reason == 0);
  get(SYNCPOINT, 0, 64, 0);
  MQBACK(hconn, &code, &reason);
  get(BROWSE_FIRST | UNMARKED, 0, 64, 0);
  say("a backout clears a browse mark (mqseal needs this for JMSRedelivered)", reason == 0);
  get(0, 0, 64, 0);

  int64_t handle;
  void *options = structure("SMPO", 1), *property = structure("PD  ", 1), *text = calloc(1, 24);
  LONG(options, 12) = 546, LONG(options, 16) = -3, LONG(property, 12) = 1, LONG(property, 20) = 22;
  POINTER(text, 0) = "name", LONG(text, 16) = 4, LONG(text, 20) = -3;
  MQCRTMH(hconn, structure("CMHO", 1), &handle, &code, &reason);
  MQSETMP(hconn, handle, options, text, property, 1024, 5, "value", &code, &reason);
  put("MQSTR   ", handle);
  say("a handle's properties reach the exit in a handle", strstr(notes, "in a handle") != NULL);
  say("a handle's properties reach the exit in an RFH2", strstr(notes, "in an RFH2") != NULL);
  printf("     MQAXC.UserId is %.12s\n", strstr(notes, "user ") ? strstr(notes, "user ") + 5 : "not seen");
  get(0, 0, 64, 0);
  MQDISC(&hconn, &code, &reason);
  return 0;
}

#endif
