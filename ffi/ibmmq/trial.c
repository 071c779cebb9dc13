// Puts and gets in one of the ways that applications do, and answers whether each message came
// back as it should. check.sh runs it with mqseal loaded.
//
//   trial QUEUE_MANAGER QUESTION DESTINATION TEXT
//
// DESTINATION is a queue's name or a topic string. Message n is TEXT and n, with the property n.

#include "calls.h"

enum { ANY_ACCESS = MQOO_INPUT_SHARED | MQOO_BROWSE | MQOO_OUTPUT | MQOO_INQUIRE };

static const char *destination, *text;

static const char *body(Long n) {
  static char all[100];
  snprintf(all, sizeof all, "%.80s-%d", text, (int)n);
  return all;
}

static void expect_reason(Long why, Long wanted) {
  if (why != wanted) {
    answer("no", why);
  }
}

static void expect(Message message, Long n) {
  if (!holds_text(&message, body(n))) {
    answer("no", message.reason);
  }
}

static void expect_next(Long hobj, Long options, Long n) {
  expect(get(hobj, options | MQGMO_WAIT), n);
}

static void expect_none(Long hobj, Long options) {
  expect_reason(get(hobj, options).reason, MQRC_NO_MSG_AVAILABLE);
}

static void send(Long hobj, Long count) {
  for (Long n = 1; n <= count; n++) {
    Structure md = descriptor("MQSTR", 0);
    put(hobj, &md, numbered(n), body(n));
    expect_reason(reason, 0);
  }
}

// Opens the queue, and leaves only messages 1 to `count` on it.
static Long filled(Long count) {
  Long queue = open_object(queue_named(destination, ""), ANY_ACCESS);
  drain(queue);
  send(queue, count);
  return queue;
}

static Long selecting(void) {
  return open_object(queue_named(destination, "n > 1"), MQOO_INPUT_SHARED);
}

static void connects(void) {}

static void stores(void) { filled(1); }

static void refused(void) {
  Structure od = queue_named(destination, ""), md = descriptor("MQSTR", 0);
  Long queue = 0;
  MQOPEN(hconn, &od, MQOO_OUTPUT, &queue, &code, &reason);
  if (code != MQCC_FAILED) {
    put(queue, &md, 0, body(1));
  }
  expect_reason(reason, MQRC_NOT_AUTHORIZED);
}

// The first get on a handle takes another path through the exit than the later ones.
static void if_persistent(void) {
  Long queue = filled(2);
  Long options = MQGMO_SYNCPOINT_IF_PERSISTENT | MQGMO_PROPERTIES_FORCE_MQRFH2;
  for (int round = 0; round < 2; round++) {
    expect_next(queue, options | MQGMO_FAIL_IF_QUIESCING, 1);
    expect_next(queue, options | MQGMO_FAIL_IF_QUIESCING, 2);
    (round == 0 ? MQBACK : MQCMIT)(hconn, &code, &reason);
    expect_reason(reason, 0);
  }
  expect_none(queue, options);
}

static bool has_heard_two(void) { return heard_count > 1 || (heard_count > 0 && heard->reason); }

// A consumer is given this message and the next, and no other.
static void expect_consumed(Long hobj, Long limit, Long first) {
  expect_reason(consume(hobj, 0, limit, has_heard_two), 0);
  expect(heard[0], first);
  expect(heard[1], first + 1);
  if (heard_count > 2) {
    answer("no", heard[2].reason);
  }
}

static void consumer_with(Long limit) {
  Long queue = filled(2);
  expect_consumed(queue, limit, 1);
  expect_none(open_object(queue_named(destination, ""), MQOO_INPUT_SHARED), 0);
}

static void consumer(void) { consumer_with(MQCBD_FULL_MSG_LENGTH); }

static void consumer_fitted(void) { consumer_with((Long)strlen(body(1))); }

static void selector(void) {
  Long queue = filled(3), chooser = selecting();
  expect_next(chooser, 0, 2);
  expect_next(chooser, 0, 3);
  expect_none(chooser, 0);
  expect_next(queue, 0, 1);
  expect_none(queue, 0);
}

static void consumer_selector(void) {
  Long queue = filled(3);
  expect_consumed(selecting(), MQCBD_FULL_MSG_LENGTH, 2);
  expect_next(queue, 0, 1);
  expect_none(queue, 0);
}

static Long depth(Long queue) {
  Long attribute = MQIA_CURRENT_Q_DEPTH, value = 0;
  MQINQ(hconn, queue, 1, &attribute, 1, &value, 0, NULL, &code, &reason);
  require_success();
  return value;
}

// The reader gets the messages from `first` to 3, and the earlier ones stay.
static void reads_from(Long first) {
  Long queue = filled(0), before = depth(queue);
  send(queue, 3);
  for (Long n = first; n <= 3; n++) {
    expect_next(queue, 0, n);
  }
  expect_none(queue, 0);
  answer_whether(depth(queue) - before == first - 1);
}

static void boundary(void) { reads_from(2); }

static void no_boundary(void) { reads_from(1); }

static void marks(void) {
  Long queue = filled(2), unmarked = MQGMO_BROWSE_FIRST | MQGMO_UNMARKED_BROWSE_MSG;
  expect_next(queue, MQGMO_BROWSE_FIRST | MQGMO_MARK_BROWSE_HANDLE, 1);
  expect_next(queue, unmarked | MQGMO_MARK_BROWSE_HANDLE, 2);
  expect_none(queue, unmarked);
  expect_next(queue, 0, 1);
  expect_next(queue, 0, 2);
}

// The handle of a managed subscription that has two publications.
static Long subscribed(void) {
  Structure sd = structure("SD  ", 1), od = queue_named("", "");
  Long queue = 0, subscription = 0;
  LONG(&sd, OPTIONS) = MQSO_CREATE | MQSO_MANAGED;
  LONG(&sd, SD_EXPIRY) = -1, LONG(&sd, SD_PRIORITY) = -3, LONG(&sd, SD_LEVEL) = 1;
  set_text(AT(&sd, SD_STRING), destination);
  MQSUB(hconn, &sd, &queue, &subscription, &code, &reason);
  expect_reason(reason, 0);
  LONG(&od, OD_TYPE) = MQOT_TOPIC;
  set_text(AT(&od, OD_STRING), destination);
  send(open_object(od, MQOO_OUTPUT), 2);
  return queue;
}

static void subscription_get(void) {
  Long queue = subscribed();
  expect_next(queue, 0, 1);
  expect_next(queue, 0, 2);
  expect_none(queue, 0);
}

static void subscription_browse(void) {
  Long queue = subscribed();
  expect_next(queue, MQGMO_BROWSE_FIRST, 1);
  expect_next(queue, MQGMO_BROWSE_NEXT, 2);
  expect_none(queue, MQGMO_BROWSE_NEXT);
  expect_next(queue, 0, 1);
}

static void no_descriptor(void) {
  Long queue = filled(0), persistent = 1;
  int64_t handle = numbered(1);
  set_property(handle, "Root.MQMD.Format", MQTYPE_STRING, 8, "MQSTR   ");
  set_property(handle, "Root.MQMD.Persistence", MQTYPE_INT32, sizeof persistent, &persistent);
  put(queue, NULL, handle, body(1));
  expect_reason(reason, 0);
  Message got = get(queue, MQGMO_WAIT);
  expect(got, 1);
  bool has_format = memcmp(AT(&got.md, MD_FORMAT), "MQSTR   ", 8) == 0;
  answer_whether(has_format && LONG(&got.md, MD_PERSISTENCE) == persistent);
}

static const Question questions[] = {
    {"connects", connects},
    {"stores", stores},
    {"refused", refused},
    {"if-persistent", if_persistent},
    {"consumer", consumer},
    {"consumer-fitted", consumer_fitted},
    {"selector", selector},
    {"consumer-selector", consumer_selector},
    {"boundary", boundary},
    {"no-boundary", no_boundary},
    {"marks", marks},
    {"subscription-get", subscription_get},
    {"subscription-browse", subscription_browse},
    {"no-descriptor", no_descriptor},
    {NULL, NULL},
};

int main(int argc, char **argv) {
  if (argc != 5) {
    fputs("usage: trial QUEUE_MANAGER QUESTION DESTINATION TEXT\n", stderr);
    return 2;
  }
  destination = argv[3], text = argv[4];
  begin(argv[1], questions, argv[2])->ask();
  answer("yes", 0);
}
