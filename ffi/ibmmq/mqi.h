// The part of the MQI that the check uses. Fields are named by their offsets on Linux x86-64, so
// that it builds without IBM's headers.

#ifndef MQI_H
#define MQI_H

#include <stdint.h>
#include <string.h>

typedef int32_t __attribute__((may_alias)) Long;
typedef void *__attribute__((may_alias)) Pointer;

// Room for any of the MQI's structures.
typedef struct {
  _Alignas(8) char bytes[512];
} Structure;

#define AT(structure, offset) ((char *)(structure) + (offset))
#define LONG(structure, offset) (*(Long *)AT(structure, offset))
#define POINTER(structure, offset) (*(Pointer *)AT(structure, offset))

enum { VERSION = 4, OPTIONS = 8 };
enum { MD_TYPE = 12, MD_EXPIRY = 16, MD_ENCODING = 24, MD_CCSID = 28, MD_FORMAT = 32 };
enum { MD_PERSISTENCE = 44, MD_SEQUENCE = 348, MD_ORIGINAL_LENGTH = 360 };
enum { OD_TYPE = 8, OD_NAME = 12, OD_STRING = 344, OD_SELECTOR = 368, OD_SIZE = 424 };
enum { GMO_WAIT = 12, GMO_MATCH = 72, GMO_TOKEN = 80, GMO_RETURNED = 96, TOKEN_SIZE = 16 };
enum { PMO_NEW_HANDLE = 168, PMO_LEVEL = 180 };
enum { SD_EXPIRY = 112, SD_STRING = 120, SD_PRIORITY = 216, SD_LEVEL = 312 };
enum { CBD_TYPE = 8, CBD_FUNCTION = 24, CBD_LIMIT = 160, CBD_SIZE = 168 };
enum { CBC_TYPE = 8, CBC_HOBJ = 12, CBC_REASON = 36, CBC_LENGTH = 44, CBC_ROOM = 48 };
enum { CHARV_LENGTH = 16, CHARV_CCSID = 20 };
enum { PD_SUPPORT = 12, PD_COPY = 20 };
// MQSMPO and MQIMPO have these in common.
enum { VALUE_ENCODING = 12, VALUE_CCSID = 16 };

enum { MQENC_NATIVE = 546, MQCCSI_APPL = -3, MQOT_Q = 1, MQOT_TOPIC = 8, MQCC_FAILED = 2 };
enum { MQOO_INPUT_SHARED = 2, MQOO_BROWSE = 8, MQOO_OUTPUT = 16, MQOO_INQUIRE = 32 };
enum { MQPMO_NO_SYNCPOINT = 4, MQSO_CREATE = 2, MQSO_MANAGED = 32, MQMO_MATCH_MSG_TOKEN = 32 };
enum { MQTYPE_INT32 = 64, MQTYPE_STRING = 1024, MQIA_CURRENT_Q_DEPTH = 3 };
enum { MQOP_START = 1, MQOP_STOP = 4, MQOP_REGISTER = 256, MQOP_RESUME = 1 << 17 };
enum { MQCBT_MESSAGE_CONSUMER = 1, MQCBD_FULL_MSG_LENGTH = -1 };
enum { MQCBCT_MSG_REMOVED = 6, MQCBCT_MSG_NOT_REMOVED = 7 };
enum {
  MQGMO_WAIT = 1,
  MQGMO_SYNCPOINT = 2,
  MQGMO_BROWSE_FIRST = 16,
  MQGMO_BROWSE_NEXT = 32,
  MQGMO_ACCEPT_TRUNCATED_MSG = 64,
  MQGMO_SYNCPOINT_IF_PERSISTENT = 1 << 12,
  MQGMO_FAIL_IF_QUIESCING = 1 << 13,
  MQGMO_CONVERT = 1 << 14,
  MQGMO_LOGICAL_ORDER = 1 << 15,
  MQGMO_COMPLETE_MSG = 1 << 16,
  MQGMO_MARK_BROWSE_HANDLE = 1 << 20,
  MQGMO_UNMARKED_BROWSE_MSG = 1 << 24,
  MQGMO_PROPERTIES_FORCE_MQRFH2 = 1 << 25,
  MQGMO_NO_PROPERTIES = 1 << 26,
};
enum {
  MQRC_NO_MSG_AVAILABLE = 2033,
  MQRC_NOT_AUTHORIZED = 2035,
  MQRC_OPTIONS_ERROR = 2046,
  MQRC_SECURITY_ERROR = 2063,
  MQRC_TRUNCATED_MSG_FAILED = 2080,
  MQRC_WRONG_GMO_VERSION = 2256,
  MQRC_PROPERTY_NOT_AVAILABLE = 2471,
};

typedef void Open(Long, void *, Long, Long *, Long *, Long *);
typedef void Get(Long, Long, void *, void *, Long, void *, Long *, Long *, Long *);
typedef void Manage(Long, Long, void *, Long, void *, void *, Long *, Long *);

Open MQOPEN;
Get MQGET;
Manage MQCB;
void MQCONN(const char *, Long *, Long *, Long *);
void MQDISC(Long *, Long *, Long *);
void MQCMIT(Long, Long *, Long *);
void MQBACK(Long, Long *, Long *);
void MQCTL(Long, Long, void *, Long *, Long *);
void MQSUB(Long, void *, Long *, Long *, Long *, Long *);
void MQINQ(Long, Long, Long, Long *, Long, Long *, Long, char *, Long *, Long *);
void MQPUT(Long, Long, void *, void *, Long, const void *, Long *, Long *);
void MQCRTMH(Long, void *, int64_t *, Long *, Long *);
void MQSETMP(Long, int64_t, void *, void *, void *, Long, Long, const void *, Long *, Long *);
void MQINQMP(Long, int64_t, void *, void *, void *, Long *, Long, void *, Long *, Long *, Long *);

static inline Structure structure(const char *id, Long version) {
  Structure all = {{0}};
  memcpy(&all, id, 4);
  LONG(&all, VERSION) = version;
  return all;
}

// Points an MQCHARV at text.
static inline void set_text(void *charv, const char *text) {
  POINTER(charv, 0) = *text ? (void *)text : NULL;
  LONG(charv, CHARV_LENGTH) = (Long)strlen(text);
  LONG(charv, CHARV_CCSID) = MQCCSI_APPL;
}

// The MQMD of a persistent datagram.
static inline Structure descriptor(const char *format, Long ccsid) {
  Structure md = structure("MD  ", 2);
  LONG(&md, MD_TYPE) = 8, LONG(&md, MD_EXPIRY) = -1, LONG(&md, MD_PERSISTENCE) = 1;
  LONG(&md, MD_ENCODING) = MQENC_NATIVE, LONG(&md, MD_CCSID) = ccsid;
  LONG(&md, MD_SEQUENCE) = 1, LONG(&md, MD_ORIGINAL_LENGTH) = -1;
  memset(AT(&md, MD_FORMAT), ' ', 8);
  memcpy(AT(&md, MD_FORMAT), format, strlen(format));
  return md;
}

static inline Structure queue_named(const char *name, const char *selector) {
  Structure od = structure("OD  ", 4);
  LONG(&od, OD_TYPE) = MQOT_Q;
  strncpy(AT(&od, OD_NAME), name, 48);
  set_text(AT(&od, OD_SELECTOR), selector);
  return od;
}

// An MQGMO that matches any message, or the one with this token. Properties are left out unless
// the options ask for them.
static inline Structure get_options(Long options, const void *token) {
  Structure gmo = structure("GMO ", 4);
  Long properties = options & MQGMO_PROPERTIES_FORCE_MQRFH2 ? 0 : MQGMO_NO_PROPERTIES;
  LONG(&gmo, OPTIONS) = options | properties;
  if (token) {
    LONG(&gmo, GMO_MATCH) = MQMO_MATCH_MSG_TOKEN;
    memcpy(AT(&gmo, GMO_TOKEN), token, TOKEN_SIZE);
  }
  return gmo;
}

#endif
