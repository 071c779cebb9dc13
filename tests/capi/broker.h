// A broker for the cases in sessions.c. It frees all that it was given when a case ends.

#include <mqseal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECRET "card 4111-1111"
#define CHECK(holds) check(holds, __FILE__, __LINE__, #holds)
#define OK(call) CHECK((call) == MQSEAL_OK)

static mqseal_policy *policy;
static mqseal_session *sessions[64];
static mqseal_sealed *puts_made[64];
static mqseal_opened *gets_made[64];
static size_t session_count, put_count, get_count;

static void check(bool holds, const char *file, int line, const char *text) {
  if (!holds) {
    fprintf(stderr, "%s:%d: %s. The last error: %s\n", file, line, text, mqseal_last_error());
    exit(1);
  }
}

// TEMP is a temporary queue, `news` is a topic, and the user `broker` has both roles.
static mqseal_call call_of(uint32_t verb, const char *user, const char *destination) {
  return (mqseal_call){.size = sizeof(mqseal_call), .verb = verb, .destination = destination, .user = user,
                       .is_topic = !strcmp(destination, "news"), .is_temporary = !strcmp(destination, "TEMP"),
                       .roles = strcmp(user, "broker") ? 0 : MQSEAL_ROLE_BROKER | MQSEAL_ROLE_MOVER};
}

static mqseal_session *session_of(uint32_t verb, const char *user, const char *destination) {
  mqseal_call call = call_of(verb, user, destination);
  OK(mqseal_session_new(policy, &call, &sessions[session_count]));
  return sessions[session_count++];
}

static mqseal_message plaintext(void) {
  static const mqseal_property properties[] = {
      {.size = sizeof(mqseal_property), .name = "region", .kind = MQSEAL_TEXT, .bytes = (const uint8_t *)"EU", .length = 2},
      {.size = sizeof(mqseal_property), .name = "amount", .kind = MQSEAL_INT32, .integer = 250}};
  return (mqseal_message){.size = sizeof(mqseal_message), .format = "text", .properties = properties,
                          .property_count = 2, .payload = (const uint8_t *)SECRET,
                          .payload_length = strlen(SECRET), .id = "ID:7"};
}

static bool same_payload(mqseal_message one, mqseal_message other) {
  return one.payload_length == other.payload_length && !memcmp(one.payload, other.payload, one.payload_length);
}

static bool is_original(mqseal_message got) {
  return same_payload(got, plaintext()) && !strcmp(got.format, "text") && got.property_count == 2 &&
         got.properties[1].integer == 250;
}

static bool has_text(mqseal_message message, const char *name, const char *start) {
  for (size_t i = 0; i < message.property_count; i++) {
    mqseal_property it = message.properties[i];
    if (!strcmp(it.name, name)) return it.length >= strlen(start) && !memcmp(it.bytes, start, strlen(start));
  }
  return false;
}

// Takes over `sealed`, and writes its payload to store/NAME if the test has made that folder.
static mqseal_message store(mqseal_sealed *sealed, const char *name) {
  mqseal_message stored = {.size = sizeof stored};
  OK(mqseal_sealed_message(puts_made[put_count++] = sealed, &stored));
  char path[64];
  snprintf(path, sizeof path, "store/%s", name);
  FILE *file = fopen(path, "ab");
  if (file) {
    CHECK(fwrite(stored.payload, 1, stored.payload_length, file) == stored.payload_length && !fclose(file));
  }
  return stored;
}

static mqseal_message put(const char *user, const char *destination, mqseal_message message) {
  mqseal_sealed *sealed;
  OK(mqseal_session_put(session_of(MQSEAL_PUT, user, destination), &message, NULL, &sealed));
  return store(sealed, destination);
}

typedef struct {
  int32_t status;
  uint32_t fate;
  // What is delivered, or else what goes to quarantine.
  mqseal_message message;
  mqseal_sealed *quarantine;
} outcome;

static outcome get_with(mqseal_session *session, mqseal_message stored, mqseal_buffer *buffer, mqseal_reading reading) {
  mqseal_opened *opened;
  reading.size = sizeof reading;
  outcome result = {.message.size = sizeof(mqseal_message)};
  result.status = mqseal_session_get(session, &stored, buffer, &reading, &opened);
  result.fate = reading.fate;
  result.quarantine = reading.quarantine;
  CHECK((result.status == MQSEAL_OK) == (result.fate == MQSEAL_FATE_DELIVER));
  CHECK((result.status == MQSEAL_OK) == (opened != NULL));
  CHECK((result.fate == MQSEAL_FATE_QUARANTINE) == (result.quarantine != NULL));
  if (opened) OK(mqseal_deliver(gets_made[get_count++] = opened, &result.message));
  if (result.quarantine) result.message = store(result.quarantine, mqseal_sealed_queue(result.quarantine));
  return result;
}

static outcome get(const char *user, const char *destination, mqseal_message stored) {
  return get_with(session_of(MQSEAL_GET, user, destination), stored, NULL, (mqseal_reading){.custody = MQSEAL_QUEUED});
}

static bool is(outcome result, int32_t status, uint32_t fate) {
  return result.status == status && result.fate == fate;
}

static void stop(void) {
  while (get_count) mqseal_opened_free(gets_made[--get_count]);
  while (put_count) mqseal_sealed_free(puts_made[--put_count]);
  while (session_count) mqseal_session_free(sessions[--session_count]);
  mqseal_policy_free(policy);
}
