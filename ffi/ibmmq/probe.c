// Asks a queue manager one of the questions that IBM's documentation leaves open.
//
//   probe QUEUE_MANAGER QUESTION NOTES
//
// The queue manager has the queue PROBE, and loads probe-exit.c with Data=NOTES. The answer is
// "n/a" if the call never came to the point that the question is about.

#include "calls.h"

enum { UNSEEN = -1, ASCII = 819, EBCDIC = 500, SMALL_ROOM = 64 };

static const char *notes_path;
static Long queue;

// Tells the exit what to do from now on, and clears its notes.
static void wish(const char *word) {
  FILE *notes = fopen(notes_path, "w");
  if (!notes || fprintf(notes, "%s\n", word) < 0 || fclose(notes) != 0) {
    answer("error", 0);
  }
}

// The last value that the exit has noted under a key.
static Long noted(const char *key) {
  char line[64], found[32];
  int value, last = UNSEEN;
  FILE *notes = fopen(notes_path, "r");
  while (notes && fgets(line, sizeof line, notes)) {
    last = sscanf(line, "%31s %d", found, &value) == 2 && strcmp(found, key) == 0 ? value : last;
  }
  if (notes) {
    fclose(notes);
  }
  return last;
}

static void require_seen(const char *key) {
  if (noted(key) == UNSEEN) {
    answer("n/a", 0);
  }
}

static _Noreturn void answer_by_reason(Long why) { answer(why ? "no" : "yes", why); }

static void send(const char *format, int64_t handle, const char *text) {
  Structure md = descriptor(format, ASCII);
  put(queue, &md, handle, text);
  require_success();
}

// Leaves a message on the queue, and the exit with a wish.
static void prepare(const char *word) {
  send("MQSTR", 0, "message");
  wish(word);
}

static _Noreturn void answer_route(void) {
  bool as_get = noted("get") != UNSEEN, as_callback = noted("callback") != UNSEEN;
  answer(as_get ? as_callback ? "both" : "GET" : as_callback ? "CALLBACK" : "neither", 0);
}

static void get_route(void) {
  prepare("watch");
  get(queue, 0);
  require_success();
  answer_route();
}

static void conversion(const char *format, Long options, Long ccsid, Long room) {
  send(format, 0, "message");
  wish("watch");
  get_with(queue, get_options(options | MQGMO_ACCEPT_TRUNCATED_MSG, NULL), ccsid, room);
  require_success();
  answer_whether(noted("conversion") != UNSEEN);
}

static void convert_needed(void) { conversion("MQSTR", MQGMO_CONVERT, EBCDIC, SMALL_ROOM); }
static void convert_unasked(void) { conversion("MQSTR", 0, EBCDIC, SMALL_ROOM); }
static void convert_blank(void) { conversion("", MQGMO_CONVERT, EBCDIC, SMALL_ROOM); }
static void convert_same(void) { conversion("MQSTR", MQGMO_CONVERT, ASCII, SMALL_ROOM); }
static void convert_cut(void) { conversion("MQSTR", MQGMO_CONVERT, EBCDIC, 3); }
static void convert_empty(void) { conversion("MQSTR", MQGMO_CONVERT, EBCDIC, 0); }

static void convert_swap(void) {
  prepare("swap");
  Message got = get_with(queue, get_options(MQGMO_CONVERT, NULL), EBCDIC, SMALL_ROOM);
  require_seen("conversion");
  // In EBCDIC, "message" starts with this byte.
  answer(got.reason || got.data[0] == '\x94' ? "no" : "yes", got.reason);
}

static void put_skipped(void) {
  Structure md = descriptor("MQSTR", ASCII);
  wish("skip");
  put(queue, &md, 0, "message");
}

static void skip_reason(void) {
  put_skipped();
  if (reason != MQRC_SECURITY_ERROR) {
    answer("no", reason);
  }
  answer_whether(get(queue, 0).reason == MQRC_NO_MSG_AVAILABLE);
}

static void skip_after(void) {
  put_skipped();
  answer_whether(noted("after-put") != UNSEEN);
}

static void before_get(void) {
  prepare("answer");
  Message got = get(queue, 0);
  require_seen("get");
  answer(holds_text(&got, "message") ? "yes" : "no", got.reason);
}

// A get under syncpoint with no buffer, whose message the exit then removes.
static void get_too_long(void) {
  prepare("take");
  get_with(queue, get_options(MQGMO_SYNCPOINT, NULL), 0, 0);
  require_success();
}

static void after_get(void) {
  get_too_long();
  require_seen("get");
  if (noted("took") == UNSEEN) {
    answer("no", reason);
  }
  answer_by_reason(noted("took"));
}

static void unit_of_work(void) {
  get_too_long();
  if (noted("took") != 0) {
    answer("n/a", 0);
  }
  wish("watch");
  MQBACK(hconn, &code, &reason);
  answer_by_reason(get(queue, 0).reason);
}

static void backout_mark(void) {
  prepare("watch");
  get(queue, MQGMO_BROWSE_FIRST | MQGMO_MARK_BROWSE_HANDLE);
  require_success();
  get(queue, MQGMO_SYNCPOINT);
  require_success();
  MQBACK(hconn, &code, &reason);
  answer_by_reason(get(queue, MQGMO_BROWSE_FIRST | MQGMO_UNMARKED_BROWSE_MSG).reason);
}

static void open_selector(void) {
  send("MQSTR", numbered(1), "one");
  send("MQSTR", numbered(2), "two");
  wish("reselect");
  Message got = get(open_object(queue_named("PROBE", "n = 1"), MQOO_INPUT_SHARED), 0);
  answer(holds_text(&got, "two") ? "yes" : "no", got.reason);
}

static bool has_heard(void) { return heard_count > 0; }

static bool is_managed(void) { return noted("managed") > 0 || noted("callback") > 1; }

static void run_consumer(Long limit, bool (*enough)(void)) {
  Long why = consume(queue, 0, limit, enough);
  if (why) {
    answer("error", why);
  }
}

static void consumer_route(void) {
  prepare("watch");
  run_consumer(MQCBD_FULL_MSG_LENGTH, has_heard);
  answer_route();
}

static void callback_replace(void) {
  prepare("replace");
  run_consumer(MQCBD_FULL_MSG_LENGTH, has_heard);
  require_seen("callback");
  answer(holds_text(heard, "new") ? "yes" : "no", heard->reason);
}

static void callback_get(void) {
  prepare("take");
  run_consumer(0, has_heard);
  require_seen("callback");
  if (noted("took") == UNSEEN) {
    answer("no", noted("callback-reason"));
  }
  answer_by_reason(noted("took"));
}

// The exit's MQCB has taken effect if a second call follows, for a message that is too long.
static void callback_manages(const char *word, Long limit) {
  prepare(word);
  send("MQSTR", 0, "second");
  run_consumer(limit, is_managed);
  require_seen("callback");
  bool took_effect = noted("callback") > 1 && noted("callback-reason") == MQRC_TRUNCATED_MSG_FAILED;
  answer(took_effect ? "yes" : "no", noted("managed"));
}

static void callback_resume(void) { callback_manages("resume", 0); }
static void callback_register(void) { callback_manages("register", MQCBD_FULL_MSG_LENGTH); }

static void callback_suppress(void) {
  prepare("suppress");
  send("MQSTR", 0, "second");
  run_consumer(MQCBD_FULL_MSG_LENGTH, has_heard);
  require_seen("callback");
  answer(!has_heard() ? "stalls" : holds_text(heard, "second") ? "yes" : "no", heard->reason);
}

static void register_move(void) {
  prepare("move");
  Long why = consume(queue, MQGMO_BROWSE_NEXT, MQCBD_FULL_MSG_LENGTH, has_heard);
  if (why) {
    answer("no", why);
  } else if (noted("callback") == UNSEEN && noted("get") != UNSEEN) {
    answer("n/a", 0);
  }
  answer(noted("moved") == 1 && has_heard() && !heard->reason ? "yes" : "no", heard->reason);
}

static void token_in_order(void) {
  prepare("watch");
  Message browsed = get(queue, MQGMO_BROWSE_FIRST);
  require_success();
  Structure gmo = get_options(MQGMO_LOGICAL_ORDER, AT(&browsed.gmo, GMO_TOKEN));
  answer_by_reason(get_with(queue, gmo, 0, ROOM).reason);
}

static void token_of_removal(void) {
  prepare("watch");
  Message got = get(queue, 0);
  require_success();
  answer_whether(memcmp(AT(&got.gmo, GMO_TOKEN), (char[TOKEN_SIZE]){0}, TOKEN_SIZE) != 0);
}

static void refused_beside_complete(Long options) {
  prepare("watch");
  if (get(queue, MQGMO_COMPLETE_MSG | options).reason == MQRC_OPTIONS_ERROR) {
    answer("yes", reason);
  }
  require_success();
  answer("no", 0);
}

static void complete_if_persistent(void) { refused_beside_complete(MQGMO_SYNCPOINT_IF_PERSISTENT); }

static void complete_mark(void) {
  refused_beside_complete(MQGMO_BROWSE_FIRST | MQGMO_MARK_BROWSE_HANDLE);
}

static void put_properties(void) {
  send("MQSTR", numbered(1), "message");
  answer(noted("rfh2") == 1 ? "RFH2" : noted("handle") == 1 ? "handle" : "neither", 0);
}

static void fresh_format(void) {
  Structure options = value_options("IMPO"), pd = structure("PD  ", 1), name = {{0}};
  char value[SMALL_ROOM] = "";
  Long type = 0, length;
  set_text(&name, "Root.MQMD.Format");
  MQINQMP(hconn, new_handle(), &options, &name, &pd, &type, sizeof value - 1, value, &length, &code,
          &reason);
  if (reason == MQRC_PROPERTY_NOT_AVAILABLE) {
    answer("none", reason);
  }
  require_success();
  answer(value[strspn(value, " ")] ? "a name" : "blank", 0);
}

static void caller_type(void) {
  Long type = noted("caller");
  answer(type == 1 ? "EXTERNAL" : type == 2 ? "INTERNAL" : "other", 0);
}

static void user_changes(void) {
  send("MQSTR", 0, "message");
  answer_whether(noted("user-changed") == 1);
}

static const Question questions[] = {
    {"get-route", get_route},
    {"consumer-route", consumer_route},
    {"put-properties", put_properties},
    {"skip-reason", skip_reason},
    {"skip-after", skip_after},
    {"before-get", before_get},
    {"after-get", after_get},
    {"unit-of-work", unit_of_work},
    {"open-selector", open_selector},
    {"backout-mark", backout_mark},
    {"callback-replace", callback_replace},
    {"callback-get", callback_get},
    {"callback-resume", callback_resume},
    {"callback-register", callback_register},
    {"callback-suppress", callback_suppress},
    {"register-move", register_move},
    {"convert-needed", convert_needed},
    {"convert-unasked", convert_unasked},
    {"convert-blank", convert_blank},
    {"convert-same", convert_same},
    {"convert-cut", convert_cut},
    {"convert-empty", convert_empty},
    {"convert-swap", convert_swap},
    {"token-in-order", token_in_order},
    {"token-of-removal", token_of_removal},
    {"complete-if-persistent", complete_if_persistent},
    {"complete-mark", complete_mark},
    {"fresh-format", fresh_format},
    {"caller-type", caller_type},
    {"user-changes", user_changes},
    {NULL, NULL},
};

int main(int argc, char **argv) {
  if (argc != 4) {
    fputs("usage: probe QUEUE_MANAGER QUESTION NOTES\n", stderr);
    return 2;
  }
  notes_path = argv[3];
  const Question *question = begin(argv[1], questions, argv[2]);
  wish("watch");
  queue = open_object(queue_named("PROBE", ""), MQOO_INPUT_SHARED | MQOO_BROWSE | MQOO_OUTPUT);
  if (noted("caller") == UNSEEN) {
    answer("no exit", 0);
  }
  drain(queue);
  question->ask();
}
