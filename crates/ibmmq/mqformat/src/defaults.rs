//! Initial values of the MQI's structures, each at its highest version.

use std::ptr::null_mut;

use libmqm_sys::*;

use crate::field::padded;

/// A message descriptor.
pub const MD: MQMD = MQMD {
    StrucId: padded("MD"),
    Version: MQMD_VERSION_2,
    Report: MQRO_NONE,
    MsgType: MQMT_DATAGRAM,
    Expiry: MQEI_UNLIMITED,
    Feedback: MQFB_NONE,
    Encoding: MQENC_NATIVE,
    CodedCharSetId: MQCCSI_Q_MGR,
    Format: padded(""),
    Priority: MQPRI_PRIORITY_AS_Q_DEF,
    Persistence: MQPER_PERSISTENCE_AS_Q_DEF,
    MsgId: [0; 24],
    CorrelId: [0; 24],
    BackoutCount: 0,
    ReplyToQ: padded(""),
    ReplyToQMgr: padded(""),
    UserIdentifier: padded(""),
    AccountingToken: [0; 32],
    ApplIdentityData: padded(""),
    PutApplType: MQAT_NO_CONTEXT,
    PutApplName: padded(""),
    PutDate: padded(""),
    PutTime: padded(""),
    ApplOriginData: padded(""),
    GroupId: [0; 24],
    MsgSeqNumber: 1,
    Offset: 0,
    MsgFlags: MQMF_NONE,
    OriginalLength: MQOL_UNDEFINED,
};

/// An empty variable-length string.
pub const CHARV: MQCHARV =
    MQCHARV { VSPtr: null_mut(), VSOffset: 0, VSBufSize: 0, VSLength: 0, VSCCSID: MQCCSI_APPL };

/// An object descriptor.
pub const OD: MQOD = MQOD {
    StrucId: padded("OD"),
    Version: MQOD_VERSION_4,
    ObjectType: MQOT_Q,
    ObjectName: padded(""),
    ObjectQMgrName: padded(""),
    DynamicQName: padded("AMQ.*"),
    AlternateUserId: padded(""),
    RecsPresent: 0,
    KnownDestCount: 0,
    UnknownDestCount: 0,
    InvalidDestCount: 0,
    ObjectRecOffset: 0,
    ResponseRecOffset: 0,
    ObjectRecPtr: null_mut(),
    ResponseRecPtr: null_mut(),
    AlternateSecurityId: [0; 40],
    ResolvedQName: padded(""),
    ResolvedQMgrName: padded(""),
    ObjectString: CHARV,
    SelectionString: CHARV,
    ResObjectString: CHARV,
    ResolvedType: MQOT_NONE,
};

/// Put options.
pub const PMO: MQPMO = MQPMO {
    StrucId: padded("PMO"),
    Version: MQPMO_VERSION_3,
    Options: MQPMO_NONE,
    Timeout: -1,
    Context: 0,
    KnownDestCount: 0,
    UnknownDestCount: 0,
    InvalidDestCount: 0,
    ResolvedQName: padded(""),
    ResolvedQMgrName: padded(""),
    RecsPresent: 0,
    PutMsgRecFields: MQPMRF_NONE,
    PutMsgRecOffset: 0,
    ResponseRecOffset: 0,
    PutMsgRecPtr: null_mut(),
    ResponseRecPtr: null_mut(),
    OriginalMsgHandle: MQHM_NONE,
    NewMsgHandle: MQHM_NONE,
    Action: MQACTP_NEW,
    PubLevel: 9,
};

/// Get options. As in IBM's, they match on MsgId and CorrelId.
pub const GMO: MQGMO = MQGMO {
    StrucId: padded("GMO"),
    Version: MQGMO_VERSION_4,
    Options: MQGMO_NO_WAIT,
    WaitInterval: 0,
    Signal1: 0,
    Signal2: 0,
    ResolvedQName: padded(""),
    MatchOptions: MQMO_MATCH_MSG_ID | MQMO_MATCH_CORREL_ID,
    GroupStatus: MQGS_NOT_IN_GROUP as MQCHAR,
    SegmentStatus: MQSS_NOT_A_SEGMENT as MQCHAR,
    Segmentation: MQSEG_INHIBITED as MQCHAR,
    Reserved1: b' ' as MQCHAR,
    MsgToken: [0; 16],
    ReturnedLength: MQRL_UNDEFINED,
    Reserved2: 0,
    MsgHandle: MQHM_NONE,
};

/// A subscription descriptor.
pub const SD: MQSD = MQSD {
    StrucId: padded("SD"),
    Version: MQSD_VERSION_1,
    Options: MQSO_NON_DURABLE,
    ObjectName: padded(""),
    AlternateUserId: padded(""),
    AlternateSecurityId: [0; 40],
    SubExpiry: MQEI_UNLIMITED,
    ObjectString: CHARV,
    SubName: CHARV,
    SubUserData: CHARV,
    SubCorrelId: [0; 24],
    PubPriority: MQPRI_PRIORITY_AS_PUBLISHED,
    PubAccountingToken: [0; 32],
    PubApplIdentityData: padded(""),
    SelectionString: CHARV,
    SubLevel: 1,
    ResObjectString: CHARV,
};

/// A callback descriptor for a message consumer.
pub const CBD: MQCBD = MQCBD {
    StrucId: padded("CBD"),
    Version: MQCBD_VERSION_1,
    CallbackType: MQCBT_MESSAGE_CONSUMER,
    Options: MQCBDO_NONE,
    CallbackArea: null_mut(),
    CallbackFunction: null_mut(),
    CallbackName: [0; 128],
    MaxMsgLength: MQCBD_FULL_MSG_LENGTH,
};

/// A callback context.
pub const CBC: MQCBC = MQCBC {
    StrucId: padded("CBC"),
    Version: MQCBC_VERSION_2,
    CallType: 0,
    Hobj: MQHO_NONE,
    CallbackArea: null_mut(),
    ConnectionArea: null_mut(),
    CompCode: MQCC_OK,
    Reason: MQRC_NONE,
    State: MQCS_NONE,
    DataLength: 0,
    BufferLength: 0,
    Flags: 0,
    ReconnectDelay: 0,
};

/// Options of MQCTL.
pub const CTLO: MQCTLO = MQCTLO {
    StrucId: padded("CTLO"),
    Version: 1,
    Options: 0,
    Reserved: -1,
    ConnectionArea: null_mut(),
};

/// Options of MQINQMP.
pub const IMPO: MQIMPO = MQIMPO {
    StrucId: padded("IMPO"),
    Version: 1,
    Options: MQIMPO_INQ_FIRST,
    RequestedEncoding: MQENC_NATIVE,
    RequestedCCSID: MQCCSI_APPL,
    ReturnedEncoding: MQENC_NATIVE,
    ReturnedCCSID: 0,
    Reserved1: 0,
    ReturnedName: CHARV,
    TypeString: padded(""),
};

/// Options of MQSETMP.
pub const SMPO: MQSMPO = MQSMPO {
    StrucId: padded("SMPO"),
    Version: 1,
    Options: MQSMPO_SET_FIRST,
    ValueEncoding: MQENC_NATIVE,
    ValueCCSID: MQCCSI_APPL,
};

/// A property descriptor.
pub const PD: MQPD = MQPD {
    StrucId: padded("PD"),
    Version: 1,
    Options: MQPD_NONE,
    Support: MQPD_SUPPORT_OPTIONAL,
    Context: MQPD_NO_CONTEXT,
    CopyOptions: MQCOPY_DEFAULT,
};

/// Options of MQCRTMH.
pub const CMHO: MQCMHO = MQCMHO { StrucId: padded("CMHO"), Version: 1, Options: 0 };

/// Options of MQDLTMH.
pub const DMHO: MQDMHO = MQDMHO { StrucId: padded("DMHO"), Version: 1, Options: 0 };

/// Options of MQDLTMP.
pub const DMPO: MQDMPO = MQDMPO { StrucId: padded("DMPO"), Version: 1, Options: 0 };

/// A structure that grew by versions. A caller's copy is only as long as its version says.
pub trait Versioned: Copy {
    /// The initial value, at the highest version.
    const DEFAULT: Self;
    /// The size of each version, from 1 up.
    const SIZES: &'static [usize];

    /// The size at `version`, or `None` if there is no such version.
    fn size(version: i32) -> Option<usize> {
        Self::SIZES.get(usize::try_from(version).ok()?.checked_sub(1)?).copied()
    }
}

macro_rules! versioned {
    ($($name:ty = $default:ident $sizes:expr;)*) => {$(
        impl Versioned for $name {
            const DEFAULT: Self = $default;
            const SIZES: &'static [usize] = &$sizes;
        }
    )*};
}

versioned! {
    MQMD = MD [MQMD_LENGTH_1, MQMD_LENGTH_2];
    MQOD = OD [MQOD_LENGTH_1, MQOD_LENGTH_2, MQOD_LENGTH_3, MQOD_LENGTH_4];
    MQPMO = PMO [MQPMO_LENGTH_1, MQPMO_LENGTH_2, MQPMO_LENGTH_3];
    MQGMO = GMO [MQGMO_LENGTH_1, MQGMO_LENGTH_2, MQGMO_LENGTH_3, MQGMO_LENGTH_4];
    MQSD = SD [MQSD_LENGTH_1];
    MQCBD = CBD [MQCBD_LENGTH_1];
    MQCBC = CBC [MQCBC_LENGTH_1, MQCBC_LENGTH_2];
    MQCTLO = CTLO [MQCTLO_LENGTH_1];
    MQIMPO = IMPO [MQIMPO_LENGTH_1];
    MQSMPO = SMPO [MQSMPO_LENGTH_1];
    MQPD = PD [MQPD_LENGTH_1];
}
