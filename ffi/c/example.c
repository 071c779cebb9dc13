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

int main(int argc, char **argv) {
  if (argc != 4 || mqseal_abi_version() < MQSEAL_ABI_VERSION) {
    fprintf(stderr, "usage: example POLICY QUEUE USER\n");
    return 2;
  }
  mqseal_policy *policy;
  check(mqseal_load(argv[1], &policy));
  mqseal_call call = {.size = sizeof call, .verb = MQSEAL_PUT, .destination = argv[2], .user = argv[3]};
  bool covered;
  check(mqseal_is_covered(policy, &call, &covered));

  // The way in. A real broker writes `stored` to its disk, and then frees `sealed`.
  const char *body = "Pay Acme Ltd";
  mqseal_property amount = {.size = sizeof amount, .name = "amount", .kind = MQSEAL_INT32, .integer = 250};
  mqseal_message sent = {.size = sizeof sent, .format = "text/plain", .properties = &amount,
                         .property_count = 1, .payload = (const uint8_t *)body, .payload_length = strlen(body)};
  mqseal_sealed *sealed;
  mqseal_message stored = {.size = sizeof stored};
  check(mqseal_seal(policy, &call, &sent, &sealed));
  check(mqseal_sealed_message(sealed, &stored));
  printf("%s: stored %zu bytes and %zu properties\n", covered ? "covered" : "not covered",
         stored.payload_length, stored.property_count);

  // The way out: verify and choose while the message is still on the queue.
  call.verb = MQSEAL_GET;
  mqseal_selector *selector;
  mqseal_opened *opened;
  bool wanted;
  check(mqseal_authorize(policy, &call));
  check(mqseal_selector_parse("amount > 100", &selector));
  check(mqseal_open(policy, &call, &stored, &opened));
  check(mqseal_matches(opened, selector, &wanted));
  if (wanted) {
    mqseal_message got = {.size = sizeof got};
    check(mqseal_deliver(opened, &got));
    // A real broker removes the stored message here.
    printf("got %s: %.*s\n", got.format, (int)got.payload_length, (const char *)got.payload);
  }

  mqseal_opened_free(opened);
  mqseal_selector_free(selector);
  mqseal_sealed_free(sealed);
  mqseal_policy_free(policy);
  return 0;
}
