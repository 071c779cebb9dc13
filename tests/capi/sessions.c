// The functions of version 2, one case for each run: sessions POLICY CASE [FOLDER].
// sessions.rs has the policy, and checks what each case leaves behind.

#define _POSIX_C_SOURCE 200809L
#include "broker.h"
#include <unistd.h>

static const mqseal_reading QUEUED = {.custody = MQSEAL_QUEUED}, REMOVED = {.custody = MQSEAL_REMOVED};
static const char *folder;

// On the heap and of the exact length, so that Valgrind sees a write beyond it.
static mqseal_buffer buffer_of(size_t capacity) {
  return (mqseal_buffer){.size = sizeof(mqseal_buffer), .bytes = calloc(capacity, 1), .capacity = capacity};
}

static bool is_blank(mqseal_buffer buffer) {
  return !buffer.bytes[0] && !memcmp(buffer.bytes, buffer.bytes + 1, buffer.capacity - 1);
}

static void buffers(void) {
  mqseal_session *producer = session_of(MQSEAL_PUT, "app", "PAY"), *consumer = session_of(MQSEAL_GET, "app", "PAY");
  mqseal_message sent = plaintext();
  mqseal_sealed *sealed;
  mqseal_buffer none = {.size = sizeof none};
  CHECK(mqseal_session_put(producer, &sent, &none, &sealed) == MQSEAL_TOO_SMALL && !sealed);
  mqseal_buffer shorter = buffer_of(none.needed - 1), exact = buffer_of(none.needed);
  CHECK(mqseal_session_put(producer, &sent, &shorter, &sealed) == MQSEAL_TOO_SMALL);
  CHECK(shorter.needed == none.needed && is_blank(shorter));
  OK(mqseal_session_put(producer, &sent, &exact, &sealed));
  mqseal_message stored = store(sealed, "PAY");
  CHECK(stored.payload == exact.bytes && stored.payload_length == exact.capacity);
  CHECK(stored.property_count == 1 && has_text(stored, "region", "EU") && !strcmp(stored.id, "ID:7"));

  mqseal_buffer small = buffer_of(strlen(SECRET) - 1), room = buffer_of(strlen(SECRET));
  CHECK(is(get_with(consumer, stored, &small, REMOVED), MQSEAL_TOO_SMALL, MQSEAL_FATE_FAIL));
  CHECK(small.needed == room.capacity && is_blank(small));
  exact.bytes[exact.capacity - 1] ^= 1;
  CHECK(is(get_with(consumer, stored, &room, QUEUED), MQSEAL_UNOPENABLE, MQSEAL_FATE_QUARANTINE) && is_blank(room));
  exact.bytes[exact.capacity - 1] ^= 1;
  mqseal_message got = get_with(consumer, stored, &room, QUEUED).message;
  CHECK(got.payload == room.bytes && is_original(got));

  // Other traffic is not copied on its way in.
  OK(mqseal_session_put(session_of(MQSEAL_PUT, "eve", "OTHER"), &sent, &none, &sealed));
  CHECK(store(sealed, "OTHER").payload == sent.payload);
  free(shorter.bytes), free(exact.bytes), free(small.bytes), free(room.bytes);
}

static void failed_store(void) {
  put("app", "PAY", plaintext());
  OK(mqseal_report_store(puts_made[put_count - 1], NULL));
  OK(mqseal_report_store(puts_made[put_count - 1], "the disk is full"));
  put("app", "OTHER", plaintext());
  OK(mqseal_report_store(puts_made[put_count - 1], "the disk is full"));
}

static void renewal(void) {
  mqseal_session *producer = session_of(MQSEAL_PUT, "app", "LATER"), *consumer = session_of(MQSEAL_GET, "app", "PAY");
  mqseal_message sent = plaintext(), stored = put("app", "PAY", sent);
  mqseal_sealed *sealed;
  OK(mqseal_session_put(producer, &sent, NULL, &sealed));
  CHECK(is_original(store(sealed, "LATER")) && is_original(get_with(consumer, stored, NULL, QUEUED).message));
  CHECK(!rename("next.toml", "policy.toml"));
  sleep(2);
  OK(mqseal_session_put(producer, &sent, NULL, &sealed));
  CHECK(!same_payload(store(sealed, "LATER"), sent));
  CHECK(is(get_with(consumer, stored, NULL, QUEUED), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));
}

static void fates(void) {
  mqseal_message stored = put("app", "PAY", plaintext());
  CHECK(is(get("tom", "PAY", stored), MQSEAL_HIDDEN, MQSEAL_FATE_SKIP));
  CHECK(is(get("eve", "PAY", stored), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));
  outcome removed = get_with(session_of(MQSEAL_GET, "eve", "PAY"), stored, NULL, REMOVED);
  CHECK(is(removed, MQSEAL_NOT_ALLOWED, MQSEAL_FATE_QUARANTINE) && same_payload(removed.message, stored));
  CHECK(has_text(removed.message, "mqsealCode", "not-allowed"));

  mqseal_session *subscriber = session_of(MQSEAL_GET, "eve", "news");
  mqseal_reading copy = {.custody = MQSEAL_SUBSCRIPTION, .is_durable = 1, .is_by_name = 1};
  CHECK(is(get_with(subscriber, stored, NULL, copy), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));
  copy.is_by_name = 0;
  CHECK(is(get_with(subscriber, stored, NULL, copy), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_DISCARD));
  CHECK(is(get_with(session_of(MQSEAL_BROWSE, "app", "PAY"), plaintext(), NULL, QUEUED), MQSEAL_UNOPENABLE, MQSEAL_FATE_FAIL));

  mqseal_selector *large, *small;
  OK(mqseal_selector_parse("amount > 100", &large));
  OK(mqseal_selector_parse("amount < 100", &small));
  mqseal_session *consumer = session_of(MQSEAL_GET, "app", "PAY");
  CHECK(is(get_with(consumer, stored, NULL, (mqseal_reading){.selector = small}), MQSEAL_NO_MATCH, MQSEAL_FATE_SKIP));
  mqseal_reading too_late = {.custody = MQSEAL_REMOVED, .selector = small};
  CHECK(is(get_with(consumer, stored, NULL, too_late), MQSEAL_BAD_ARGUMENT, MQSEAL_FATE_FAIL));
  CHECK(is_original(get_with(consumer, stored, NULL, (mqseal_reading){.selector = large}).message));
  mqseal_selector_free(large), mqseal_selector_free(small);
}

static mqseal_message routed(mqseal_message message, uint32_t route, const char *source) {
  message.route = route;
  message.source.name = source;
  return message;
}

static void dead_letters(void) {
  mqseal_message expired = put("shop", "PAY", plaintext()), sent = plaintext();
  CHECK(same_payload(put("broker", "DEAD", routed(expired, MQSEAL_DEAD_LETTER, "PAY")), expired));
  mqseal_message dead = put("broker", "DEAD", routed(sent, MQSEAL_DEAD_LETTER, "PAY"));
  CHECK(dead.route == MQSEAL_DEAD_LETTER && !strcmp(dead.source.name, "PAY"));
  CHECK(is_original(put("broker", "OTHER", routed(sent, MQSEAL_DEAD_LETTER, "ELSEWHERE"))));

  // An envelope's header in front of plaintext is sealed too, and never passes as an envelope.
  uint8_t pasted[76 + sizeof SECRET];
  memcpy(pasted, expired.payload, 76), memcpy(pasted + 76, SECRET, sizeof SECRET);
  sent.payload = pasted, sent.payload_length = sizeof pasted;
  mqseal_message wrapped = put("broker", "DEAD", routed(sent, MQSEAL_DEAD_LETTER, "PAY"));

  CHECK(same_payload(get("eve", "DEAD", dead).message, dead));
  CHECK(is_original(get("app", "DEAD", dead).message));
  mqseal_sealed *sealed;
  wrapped = routed(wrapped, MQSEAL_DIRECT, NULL);
  CHECK(mqseal_session_put(session_of(MQSEAL_PUT, "mover", "PAY"), &wrapped, NULL, &sealed) == MQSEAL_UNOPENABLE);
}

// The site in far/ has a newer key for ORDERS.
static void late_key(void) {
  mqseal_policy *far;
  mqseal_call call = call_of(MQSEAL_PUT, "app", "ORDERS");
  mqseal_message sent = plaintext();
  mqseal_sealed *sealed;
  OK(mqseal_load("far/policy.toml", &far));
  OK(mqseal_seal(far, &call, &sent, &sealed));
  mqseal_message arrived = store(sealed, "ORDERS");
  mqseal_policy_free(far);
  CHECK(is(get("app", "ORDERS", arrived), MQSEAL_NO_KEYS, MQSEAL_FATE_FAIL));

  mqseal_message wrapped = put("broker", "DEAD", routed(arrived, MQSEAL_DEAD_LETTER, "PAY"));
  CHECK(!same_payload(wrapped, arrived) && wrapped.property_count == 1);
  CHECK(!rename("far/keyring.json", "keyring.json"));
  mqseal_message back = put("broker", "ORDERS", routed(wrapped, MQSEAL_DIRECT, NULL));
  CHECK(same_payload(back, arrived) && is_original(get("app", "ORDERS", back).message));
}

static void forwarding(void) {
  mqseal_message copy = put("broker", "COPY", routed(plaintext(), MQSEAL_FORWARDED, "PAY"));
  CHECK(is(get("eve", "COPY", copy), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));
  CHECK(is_original(get("app", "COPY", copy).message));
  CHECK(is_original(put("broker", "OTHER", routed(plaintext(), MQSEAL_FORWARDED, "ELSEWHERE"))));
}

static void replies(void) {
  mqseal_call owner = call_of(MQSEAL_GET, "shop", "TEMP"), other = call_of(MQSEAL_GET, "eve", "TEMP");
  bool covered;
  OK(mqseal_add_temporary(policy, &owner, false));
  CHECK(mqseal_is_covered(policy, &owner, &covered) == MQSEAL_OK && !covered);
  mqseal_message request = plaintext();
  request.reply_to = (mqseal_destination){.name = "TEMP", .is_temporary = 1};
  mqseal_message served = get("app", "PAY", put("shop", "PAY", request)).message;
  CHECK(served.reply_to.is_temporary && mqseal_is_covered(policy, &owner, &covered) == MQSEAL_OK && covered);

  mqseal_message reply = put("app", served.reply_to.name, plaintext());
  CHECK(is(get("app", "TEMP", reply), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));
  CHECK(is_original(get("shop", "TEMP", reply).message));
  OK(mqseal_remove_temporary(policy, &owner));
  OK(mqseal_add_temporary(policy, &other, true));
  CHECK(is(get("eve", "TEMP", reply), MQSEAL_NOT_ALLOWED, MQSEAL_FATE_FAIL));

  // A reply that cannot be delivered is sealed as it would have been there.
  mqseal_message late = routed(plaintext(), MQSEAL_DEAD_LETTER, "TEMP");
  late.source.is_temporary = 1;
  CHECK(!same_payload(put("broker", "DEAD", late), late));

  // A request may cross a bridge ahead of the news that its reply destination was made.
  owner.destination = request.reply_to.name = "AWAITED";
  CHECK(mqseal_is_covered(policy, &owner, &covered) == MQSEAL_OK && !covered);
  put("shop", "PAY", request);
  CHECK(mqseal_is_covered(policy, &owner, &covered) == MQSEAL_OK && covered);
}

static void quarantine(void) {
  outcome held = get("app", "ORDERS", plaintext());
  CHECK(is(held, MQSEAL_UNOPENABLE, MQSEAL_FATE_QUARANTINE) && held.message.property_count == 2 + 5);
  CHECK(!strcmp(mqseal_sealed_queue(held.quarantine), "MQSEAL.QUARANTINE"));
  CHECK(has_text(held.message, "mqsealCode", "not-sealed") && has_text(held.message, "mqsealCause", ""));
  CHECK(has_text(held.message, "mqsealFrom", "ORDERS") && has_text(held.message, "mqsealId", "ID:7"));
  CHECK(has_text(held.message, "mqsealKey", ""));
  OK(mqseal_report_store(held.quarantine, NULL));
  CHECK(is_original(get("app", "ORDERS", held.message).message));

  // A second record replaces the first. mqseal_quarantine's has no id.
  mqseal_call call = call_of(MQSEAL_GET, "app", "ORDERS");
  mqseal_sealed *sealed;
  held.message.payload_length--;
  OK(mqseal_quarantine(policy, &call, &held.message, "it was cut", &sealed));
  mqseal_message again = store(sealed, "AGAIN");
  CHECK(again.property_count == 2 + 4 && !has_text(again, "mqsealId", ""));
  CHECK(has_text(again, "mqsealCode", "damaged") && has_text(again, "mqsealCause", "it was cut"));
}

typedef struct {
  bool takes;
  int offers;
  mqseal_message expected;
} queue;

static bool offer(void *context, const char *name, const mqseal_message *message) {
  queue *it = context;
  it->offers++;
  CHECK(!strcmp(name, "MQSEAL.QUARANTINE") && same_payload(*message, it->expected));
  CHECK(message->property_count == it->expected.property_count && has_text(*message, "mqsealFrom", "PAY"));
  CHECK(!strcmp(message->id, "ID:7") && !strcmp(message->reply_to.name, "news") && message->reply_to.is_topic);
  return it->takes;
}

static void spool(void) {
  mqseal_message stored = plaintext();
  stored.reply_to = (mqseal_destination){.name = "news", .is_topic = 1};
  outcome held = get_with(session_of(MQSEAL_GET, "app", "PAY"), stored, NULL, REMOVED);
  OK(mqseal_report_store(held.quarantine, "is full"));
  OK(mqseal_spool(held.quarantine, "east"));
  queue full = {false, 0, held.message}, ready = {true, 0, held.message};
  CHECK(mqseal_spool_drain(policy, "west", offer, &ready) == MQSEAL_OK && ready.offers == 0);
  CHECK(mqseal_spool_drain(policy, "east", offer, &full) == MQSEAL_OK && full.offers == 1);
  CHECK(mqseal_spool_drain(policy, "east", offer, &ready) == MQSEAL_OK && ready.offers == 1);
  CHECK(mqseal_spool_drain(policy, "east", offer, &ready) == MQSEAL_OK && ready.offers == 1);
  CHECK(is_original(get("app", "PAY", held.message).message));
  // This one stays, for the search of the site's files.
  OK(mqseal_spool(held.quarantine, "east"));
}

static void no_keys(void) {
  mqseal_message sent = plaintext();
  mqseal_sealed *sealed;
  CHECK(mqseal_session_put(session_of(MQSEAL_PUT, "app", "PAY"), &sent, NULL, &sealed) == MQSEAL_NO_KEYS && !sealed);
  CHECK(is(get_with(session_of(MQSEAL_GET, "app", "PAY"), sent, NULL, REMOVED), MQSEAL_NO_KEYS, MQSEAL_FATE_FAIL));
  CHECK(is_original(get("app", "OTHER", put("app", "OTHER", sent)).message));
}

#define BAD(call, words) CHECK((call) == MQSEAL_BAD_ARGUMENT && strstr(mqseal_last_error(), words))

static void arguments(void) {
  mqseal_session *producer = session_of(MQSEAL_PUT, "app", "PAY"), *consumer = session_of(MQSEAL_GET, "app", "PAY"), *session;
  mqseal_call call = call_of(MQSEAL_GET, "app", "PAY");
  mqseal_message sent = plaintext(), stored = put("app", "PAY", sent), wrong;
  mqseal_sealed *sealed, *ordinary = puts_made[put_count - 1], *held = get("app", "PAY", sent).quarantine;
  mqseal_opened *opened;
  mqseal_reading reading = {.size = sizeof reading};

  BAD(mqseal_session_new(NULL, &call, &session), "policy is NULL");
  BAD(mqseal_session_new(policy, NULL, &session), "call is NULL");
  BAD(mqseal_session_new(policy, &call, NULL), "result is NULL");
  mqseal_session_free(NULL);
  BAD(mqseal_add_temporary(NULL, &call, false), "policy is NULL");
  BAD(mqseal_add_temporary(policy, &call, false), "is_temporary");
  BAD(mqseal_remove_temporary(policy, NULL), "call is NULL");
  call.roles = 4;
  BAD(mqseal_session_new(policy, &call, &session), "call.roles");

  BAD(mqseal_session_put(NULL, &sent, NULL, &sealed), "session is NULL");
  BAD(mqseal_session_put(producer, NULL, NULL, &sealed), "message is NULL");
  BAD(mqseal_session_put(producer, &sent, NULL, NULL), "result is NULL");
  BAD(mqseal_session_put(consumer, &sent, NULL, &sealed), "call.verb");
  wrong = routed(sent, 3, "PAY");
  BAD(mqseal_session_put(producer, &wrong, NULL, &sealed), "message.route");
  wrong = routed(sent, MQSEAL_DEAD_LETTER, NULL);
  BAD(mqseal_session_put(producer, &wrong, NULL, &sealed), "message.source");
  wrong = routed(sent, MQSEAL_DIRECT, "PAY");
  BAD(mqseal_session_put(producer, &wrong, NULL, &sealed), "message.source");
  wrong = routed(sent, MQSEAL_FORWARDED, "\xff");
  BAD(mqseal_session_put(producer, &wrong, NULL, &sealed), "UTF-8");

  uint8_t bytes[400] = {0};
  mqseal_buffer buffers[] = {{0, bytes, 400, 0}, {SIZE_MAX, bytes, 400, 0}, {sizeof *buffers, NULL, 400, 0},
                             {sizeof *buffers, bytes, SIZE_MAX, 0}, {sizeof *buffers, bytes, 400, 0}};
  const char *faults[] = {"too small a size", "impossible size", "NULL", "too long", "overlaps"};
  wrong = sent, wrong.payload = bytes + 380;
  for (int i = 0; i < 5; i++) {
    BAD(mqseal_session_put(producer, &wrong, &buffers[i], &sealed), faults[i]);
    BAD(mqseal_session_get(consumer, &wrong, &buffers[i], &reading, &opened), faults[i]);
  }

  BAD(mqseal_session_get(NULL, &stored, NULL, &reading, &opened), "session is NULL");
  BAD(mqseal_session_get(consumer, NULL, NULL, &reading, &opened), "message is NULL");
  BAD(mqseal_session_get(consumer, &stored, NULL, NULL, &opened), "reading is NULL");
  BAD(mqseal_session_get(producer, &stored, NULL, &reading, &opened), "call.verb");
  reading.fate = MQSEAL_FATE_DISCARD, reading.quarantine = held;
  BAD(mqseal_session_get(consumer, &stored, NULL, &reading, NULL), "result is NULL");
  CHECK(reading.fate == MQSEAL_FATE_FAIL && !reading.quarantine);
  reading.custody = 3;
  BAD(mqseal_session_get(consumer, &stored, NULL, &reading, &opened), "reading.custody");

  BAD(mqseal_report_store(NULL, NULL), "sealed is NULL");
  BAD(mqseal_report_store(held, "\xff"), "UTF-8");
  BAD(mqseal_spool(NULL, "east"), "sealed is NULL");
  BAD(mqseal_spool(held, NULL), "broker is NULL");
  BAD(mqseal_spool(held, ""), "broker must be");
  BAD(mqseal_spool(ordinary, "east"), "not bound for");
  BAD(mqseal_spool_drain(NULL, "east", offer, NULL), "policy is NULL");
  BAD(mqseal_spool_drain(policy, NULL, offer, NULL), "broker is NULL");
  BAD(mqseal_spool_drain(policy, "east", NULL, NULL), "store is NULL");

  // A later header's structure keeps the fields that this library does not know.
  struct { mqseal_message known; uint64_t later; } longer = {{.size = sizeof longer}, 77};
  OK(mqseal_sealed_message(ordinary, &longer.known));
  CHECK(longer.known.size == sizeof longer && longer.later == 77 && is_original(get("app", "PAY", longer.known).message));
}

// A payload that version 1 quarantined, with as many of the original's properties as it left readable.
static mqseal_message quarantined(const char *name, size_t property_count) {
  static uint8_t bytes[1024];
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "rb");
  CHECK(file);
  mqseal_message stored = {.size = sizeof stored, .properties = plaintext().properties, .property_count = property_count,
                           .payload = bytes, .payload_length = fread(bytes, 1, sizeof bytes, file)};
  fclose(file);
  return stored;
}

static void released(void) {
  CHECK(is_original(get("app", "PAY.IN", quarantined("payments", 1)).message));
  CHECK(is_original(get("app", "ORDERS", quarantined("orders", 2)).message));
  outcome held = get("app", "PAY.IN", quarantined("damaged", 1));
  CHECK(is(held, MQSEAL_UNOPENABLE, MQSEAL_FATE_QUARANTINE) && has_text(held.message, "mqsealCode", "damaged"));
}

#define CASE(name) {#name, name}

int main(int argc, char **argv) {
  struct { const char *name; void (*run)(void); } cases[] = {
      CASE(buffers), CASE(failed_store), CASE(renewal), CASE(fates),   CASE(dead_letters), CASE(forwarding),
      CASE(replies), CASE(quarantine),   CASE(spool),   CASE(no_keys), CASE(arguments),    CASE(released),
      CASE(late_key)};
  for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
    if (!strcmp(argv[2], cases[i].name)) {
      folder = argv[3];
      OK(mqseal_load(argv[1], &policy));
      // The control: a search of the site's files must find this one.
      put("app", "OTHER", plaintext());
      cases[i].run();
      stop();
      return 0;
    }
  }
  return 2;
}
