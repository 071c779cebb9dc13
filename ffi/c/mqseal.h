// mqseal: encryption at rest for message brokers. docs/c-abi.md is the guide.
// Written by cbindgen: `make header` writes it again.
//
// Ownership: what you pass is read only during the call. What you are given lives inside an
// object, until you pass that object to its _free function.
//
// Every object may be shared between threads. Text is UTF-8, and ends in a NUL unless it has a
// length. A structure starts with its own size: set that to sizeof, and zero the rest.

#ifndef MQSEAL_H
#define MQSEAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The version of this header. It grows when something is added, and nothing is ever removed.
#define MQSEAL_ABI_VERSION 1

// It worked.
#define MQSEAL_OK 0

// An argument is NULL, too small, not UTF-8 or out of range.
#define MQSEAL_BAD_ARGUMENT 1

// The policy file cannot be read, or has a mistake.
#define MQSEAL_BAD_POLICY 2

// The policy does not allow the caller.
#define MQSEAL_NOT_ALLOWED 3

// The keys cannot be had now. Fail the call, and leave any message where it is.
#define MQSEAL_NO_KEYS 4

// The trail cannot be written now. Do the same.
#define MQSEAL_NO_TRAIL 5

// The message is outside this reader's boundary. Leave it for others.
#define MQSEAL_HIDDEN 6

// The message will never open for this reader. Quarantine it, unless this is a browse.
#define MQSEAL_UNOPENABLE 7

// The message cannot be sealed as it is.
#define MQSEAL_UNSEALABLE 8

// The selector is not valid.
#define MQSEAL_BAD_SELECTOR 9

// A fault in mqseal. Nothing was released.
#define MQSEAL_INTERNAL 10

// A put or publish.
#define MQSEAL_PUT 1

// A get, or a delivery to a subscriber.
#define MQSEAL_GET 2

// A read that leaves the message.
#define MQSEAL_BROWSE 3

// A property with no value.
#define MQSEAL_NULL 0

// `integer` is 0 or 1.
#define MQSEAL_BOOL 1

// `integer` fits 8 bits.
#define MQSEAL_INT8 2

// `integer` fits 16 bits.
#define MQSEAL_INT16 3

// `integer` fits 32 bits.
#define MQSEAL_INT32 4

// `integer`.
#define MQSEAL_INT64 5

// `real`, as a float.
#define MQSEAL_FLOAT 6

// `real`.
#define MQSEAL_DOUBLE 7

// `bytes` and `length`, in UTF-8.
#define MQSEAL_TEXT 8

// `bytes` and `length`.
#define MQSEAL_BYTES 9

// A message that has verified, and has not yet been released.
typedef struct mqseal_opened mqseal_opened;

// A policy file in force, with its keys and its trail. It follows changes to the files.
typedef struct mqseal_policy mqseal_policy;

// A message in the form in which it is to be stored.
typedef struct mqseal_sealed mqseal_sealed;

// A selector in the JMS language.
typedef struct mqseal_selector mqseal_selector;

// Who does what, and where.
typedef struct mqseal_call {
  // sizeof(mqseal_call).
  size_t size;
  // MQSEAL_PUT, MQSEAL_GET or MQSEAL_BROWSE.
  uint32_t verb;
  // 1 for a topic, 0 for a queue.
  uint32_t is_topic;
  // The destination's name, with no wildcard.
  const char *destination;
  // The user whom your broker authenticated, or NULL.
  const char *user;
  // Their groups.
  const char *const *groups;
  // How many groups.
  size_t group_count;
  // From where, for the trail, or NULL.
  const char *origin;
} mqseal_call;

// A named value. In an array, step from each to the next by its `size`.
typedef struct mqseal_property {
  // sizeof(mqseal_property).
  size_t size;
  // Its name.
  const char *name;
  // Which of the fields below holds the value, such as MQSEAL_TEXT.
  uint32_t kind;
  // A truth or a whole number.
  int64_t integer;
  // A floating-point number.
  double real;
  // Text or bytes.
  const uint8_t *bytes;
  // How many bytes.
  size_t length;
} mqseal_property;

// A message, as an application sent it or as it is stored.
typedef struct mqseal_message {
  // sizeof(mqseal_message).
  size_t size;
  // Your broker's name for the payload's type, or NULL.
  const char *format;
  // Its properties.
  const struct mqseal_property *properties;
  // How many properties.
  size_t property_count;
  // Its payload.
  const uint8_t *payload;
  // How many bytes.
  size_t payload_length;
} mqseal_message;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's MQSEAL_ABI_VERSION, which must be at least that of your header.
uint32_t mqseal_abi_version(void);

// Reads a policy file. The keys are read when a covered destination first needs them.
int32_t mqseal_load(const char *path, struct mqseal_policy **policy);

// Closes the trail and frees the policy, once no other thread uses it. NULL is ignored.
void mqseal_policy_free(struct mqseal_policy *policy);

// Says whether a rule covers the call's destination.
int32_t mqseal_is_covered(const struct mqseal_policy *policy,
                          const struct mqseal_call *call,
                          bool *covered);

// Says whether the caller may use the destination at all, and records a refusal.
//
// Ask when a consumer subscribes. mqseal_seal and mqseal_open ask again by themselves.
int32_t mqseal_authorize(const struct mqseal_policy *policy, const struct mqseal_call *call);

// The cause of this thread's last failure, valid until its next. It never holds content.
const char *mqseal_last_error(void);

// Step one: authorises a get or browse, and verifies a stored message. Call it before you
// remove the message, and see each error's number for what to do with it.
int32_t mqseal_open(const struct mqseal_policy *policy,
                    const struct mqseal_call *call,
                    const struct mqseal_message *stored,
                    struct mqseal_opened **opened);

// Step two: records the read, and only then fills in `message`. On a failure nothing is released,
// so if you have removed the message, put it back.
int32_t mqseal_deliver(const struct mqseal_opened *opened, struct mqseal_message *message);

// NULL is ignored.
void mqseal_opened_free(struct mqseal_opened *opened);

// Parses a selector.
int32_t mqseal_selector_parse(const char *source, struct mqseal_selector **selector);

// Between the two steps: says whether the message's properties match. Nothing is recorded.
int32_t mqseal_matches(const struct mqseal_opened *opened,
                       const struct mqseal_selector *selector,
                       bool *matches);

// NULL is ignored.
void mqseal_selector_free(struct mqseal_selector *selector);

// Authorises a put, seals its message and records it. Store what mqseal_sealed_message gives.
//
// That is the message itself if no rule seals it. On any failure, store nothing.
int32_t mqseal_seal(const struct mqseal_policy *policy,
                    const struct mqseal_call *call,
                    const struct mqseal_message *message,
                    struct mqseal_sealed **sealed);

// Prepares a stored message for quarantine, sealing it if it is plaintext, and records `cause`.
//
// Put the result on the queue that mqseal_sealed_queue names, and only then remove the original.
int32_t mqseal_quarantine(const struct mqseal_policy *policy,
                          const struct mqseal_call *call,
                          const struct mqseal_message *stored,
                          const char *cause,
                          struct mqseal_sealed **sealed);

// Fills in `message` with what to store. Its properties are those that the broker may see.
int32_t mqseal_sealed_message(const struct mqseal_sealed *sealed, struct mqseal_message *message);

// The quarantine queue's name, for what mqseal_quarantine gave. Otherwise it is empty.
const char *mqseal_sealed_queue(const struct mqseal_sealed *sealed);

// NULL is ignored.
void mqseal_sealed_free(struct mqseal_sealed *sealed);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MQSEAL_H */
