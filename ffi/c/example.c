// A broker with room for one message, protected by mqseal.
//
//   cc example.c $(pkg-config --cflags --libs mqseal) -o example
//   ./example POLICY QUEUE USER

#include <mqseal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int32_t status) {
  if (status != MQSEAL_OK) {
    fprintf(stderr, "error %d: %s\n", (int)status, mqseal_last_error());
    exit(1);
  }
}

// A real broker keeps a session for as long as its producer or consumer lasts.
static mqseal_session *attach(const mqseal_policy *policy, uint32_t verb, const char *queue, const char *user) {
  mqseal_call call = {.size = sizeof call, .verb = verb, .destination = queue, .user = user};
  mqseal_session *session;
  check(mqseal_authorize(policy, &call));
  check(mqseal_session_new(policy, &call, &session));
  return session;
}

int main(int argc, char **argv) {
  if (argc != 4 || mqseal_abi_version() < MQSEAL_ABI_VERSION) {
    fprintf(stderr, "usage: example POLICY QUEUE USER\n");
    return 2;
  }
  mqseal_policy *policy;
  check(mqseal_load(argv[1], &policy));
  mqseal_session *producer = attach(policy, MQSEAL_PUT, argv[2], argv[3]);
  mqseal_session *consumer = attach(policy, MQSEAL_GET, argv[2], argv[3]);

  // The way in. A real broker writes `stored` to its disk, and then frees `sealed`.
  const char *body = "Pay Acme Ltd";
  mqseal_property amount = {.size = sizeof amount, .name = "amount", .kind = MQSEAL_INT32, .integer = 250};
  mqseal_message sent = {.size = sizeof sent, .format = "text/plain", .properties = &amount,
                         .property_count = 1, .payload = (const uint8_t *)body, .payload_length = strlen(body)};
  mqseal_sealed *sealed;
  mqseal_message stored = {.size = sizeof stored};
  check(mqseal_session_put(producer, &sent, NULL, &sealed));
  check(mqseal_sealed_message(sealed, &stored));
  printf("stored %zu bytes and %zu properties\n", stored.payload_length, stored.property_count);

  // The way out, while the message is still on its queue.
  mqseal_selector *selector;
  check(mqseal_selector_parse("amount > 100", &selector));
  mqseal_reading reading = {.size = sizeof reading, .custody = MQSEAL_QUEUED, .selector = selector};
  mqseal_opened *opened;
  mqseal_message got = {.size = sizeof got};
  int32_t status = mqseal_session_get(consumer, &stored, NULL, &reading, &opened);
  switch (reading.fate) {
  case MQSEAL_FATE_DELIVER:
    check(mqseal_deliver(opened, &got));
    // A real broker removes the stored message here.
    printf("got %s: %.*s\n", got.format, (int)got.payload_length, (const char *)got.payload);
    break;
  case MQSEAL_FATE_QUARANTINE:
    // This broker has no other queue, so the message waits on disk for mqseal_spool_drain.
    check(mqseal_report_store(reading.quarantine, "does not exist"));
    check(mqseal_spool(reading.quarantine, "example"));
    break;
  case MQSEAL_FATE_SKIP:
    printf("left for others\n");
    break;
  default:
    check(status);
  }

  mqseal_sealed_free(reading.quarantine);
  mqseal_opened_free(opened);
  mqseal_selector_free(selector);
  mqseal_sealed_free(sealed);
  mqseal_session_free(consumer);
  mqseal_session_free(producer);
  mqseal_policy_free(policy);
  return 0;
}
