//! Loading an API exit, and calling it as MQ does.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::Library;
use libmqm_sys::exits::{self as x, MQAXC, MQAXP, MQIEP, MQXEPO};
use libmqm_sys::{self as mq};
use mqseal_mqformat::field;
use mqseal_mqi::{Hmsg, Reason, Status, raw};

use super::{InitExit, Long, answer, handles, table};
use crate::{Login, QueueManager, Switches};

const FUNCTIONS: usize = 64;

/// What an exit registers.
struct Points {
    /// Its functions, by reason and function.
    all: [[usize; FUNCTIONS]; 4],
    /// MQXEPO.ExitProperties: the group of properties that only the exit sees.
    properties: Option<String>,
}

thread_local! {
    /// The functions being registered by the INIT exit that this thread is running.
    static REGISTERING: Cell<Option<Box<Points>>> = const { Cell::new(None) };
}

/// One connection's exit.
pub(super) struct Exit {
    parameters: UnsafeCell<MQAXP>,
    context: UnsafeCell<MQAXC>,
    points: Box<Points>,
    /// The function that is running, whose own calls do not enter the exit again.
    running: Cell<Option<i32>>,
    /// MQAXP.ExitMsgHandle.
    handle: Hmsg,
    switches: Switches,
    _long_user: Box<str>,
    _library: Option<Library>,
}

// SAFETY: its pointers are to the static table and to `_long_user`, and a connection's lock
// lets one thread at a time use it.
unsafe impl Send for Exit {}

/// Calls an exit function with MQAXP, MQAXC and the given pointers. It needs an `unsafe` block.
macro_rules! enter {
    ($point:expr, $($argument:expr),*) => {{
        let (function, parameters, context) = $point;
        let function: unsafe extern "C" fn(_, _, $(enter!(@type $argument)),*) =
            std::mem::transmute(function);
        function(parameters, context, $($argument as *mut _ as *mut std::ffi::c_void),*)
    }};
    (@type $argument:expr) => { *mut std::ffi::c_void };
}
pub(super) use enter;

/// An exit function's address, and its first two arguments.
pub(super) type Point = (usize, *mut MQAXP, *mut MQAXC);

impl Exit {
    /// Loads the stanza's module and runs its INIT function.
    pub fn load(manager: &QueueManager, login: &Login, hconn: i32) -> Result<Option<Self>, Reason> {
        let config = manager.config();
        let Some(stanza) = config.exit.as_ref().filter(|_| !login.bypass_exit) else {
            return Ok(None);
        };
        // SAFETY: the administrator named this library and this function as an API exit.
        let (library, init) = unsafe {
            match &stanza.module {
                Some(module) => {
                    let library = Library::new(format!("{module}_r"));
                    let library = library.map_err(|_| mq::MQRC_API_EXIT_LOAD_ERROR)?;
                    let init = library.get::<InitExit>(stanza.function.as_str());
                    let init = *init.map_err(|_| mq::MQRC_API_EXIT_NOT_FOUND)?;
                    (Some(library), init)
                }
                None => (None, manager.0.linked_exit.lock().ok_or(mq::MQRC_API_EXIT_LOAD_ERROR)?),
            }
        };
        // SAFETY: both are plain data, valid as zeros.
        let (parameters, context) = unsafe { (std::mem::zeroed(), std::mem::zeroed()) };
        let mut exit = Self {
            parameters: UnsafeCell::new(MQAXP {
                StrucId: field::padded("AXP "),
                Version: 2,
                ExitId: x::MQXT_API_EXIT,
                ExitReason: x::MQXR_CONNECTION,
                APICallerType: if login.internal { x::MQXACT_INTERNAL } else { x::MQXACT_EXTERNAL },
                ExitData: field::padded(stanza.data.trim()),
                QMgrName: field::padded(&config.name),
                Hconfig: table(),
                Function: x::MQXF_INIT,
                ..parameters
            }),
            context: UnsafeCell::new(MQAXC {
                StrucId: field::padded("AXC "),
                Version: 2,
                Environment: login.environment,
                UserId: field::padded("mqm"),
                ApplName: field::padded("sandbox"),
                ProcessId: std::process::id() as i32,
                ..context
            }),
            points: Points::none(),
            running: Cell::new(None),
            handle: mq::MQHM_NONE,
            switches: config.switches,
            _long_user: login.user.as_str().into(),
            _library: library,
        };
        if !(config.switches.user_adopted_late && login.environment == x::MQXE_MCA_SVRCONN) {
            exit.adopt(login);
        }
        let mut status = Status::OK;
        REGISTERING.set(Some(Points::none()));
        // SAFETY: the arguments are whole structures, as MQ_INIT_EXIT expects.
        unsafe {
            init(exit.parameters.get(), exit.context.get(), &mut status.code, &mut status.reason);
        }
        exit.points = REGISTERING.take().ok_or(mq::MQRC_UNEXPECTED_ERROR)?;
        if exit.parameters.get_mut().ExitResponse != x::MQXCC_OK {
            return Err(mq::MQRC_API_EXIT_ERROR);
        }
        exit.adopt(login);
        if exit.points.properties.is_some() {
            exit.handle = handles::create(hconn);
            exit.parameters.get_mut().ExitMsgHandle = exit.handle;
        }
        Ok(Some(exit))
    }

    /// How the names of the exit's own properties start, and the handle that carries them.
    pub fn properties(&self) -> Option<(&str, Hmsg)> {
        Some((self.points.properties.as_deref()?, self.handle))
    }

    fn adopt(&mut self, login: &Login) {
        static ADDRESSES: AtomicU64 = AtomicU64::new(1024);
        let context = self.context.get_mut();
        context.UserId = field::padded(&login.user);
        if matches!(login.environment, x::MQXE_MCA | x::MQXE_MCA_SVRCONN) {
            context.LongMCAUserIdPtr = self._long_user.as_ptr().cast_mut().cast();
            context.LongMCAUserIdLength = self._long_user.len() as i32;
            context.ChannelName = field::padded("SANDBOX.CHANNEL");
            let port = ADDRESSES.fetch_add(1, Ordering::Relaxed) % 65536;
            context.ConnectionName = field::padded(&format!("127.0.0.1({port})"));
        }
    }

    /// Runs the function registered for a reason, if there is one, and returns its ExitResponse.
    pub fn run(&self, reason: i32, function: i32, enter: impl FnOnce(Point)) -> i32 {
        let address = self.points.all[reason as usize][function as usize];
        if address == 0 || self.is_running() {
            return x::MQXCC_OK;
        }
        let parameters = self.parameters.get();
        // SAFETY: the exit is not running, so nothing else uses MQAXP.
        unsafe {
            ((*parameters).ExitReason, (*parameters).Function) = (reason, function);
            (*parameters).ExitResponse = x::MQXCC_OK;
        }
        self.while_running(function, || enter((address, parameters, self.context.get())));
        // SAFETY: as above.
        unsafe { (*parameters).ExitResponse }
    }

    /// Makes a call between its before and after exits. Each closure gets the `parameters`,
    /// which the exits may change.
    pub fn around<P>(
        exit: Option<&Self>,
        function: i32,
        parameters: &mut P,
        enter: impl Fn(Point, &mut P, Long, Long),
        call: impl FnOnce(&mut P) -> Status,
    ) -> Status {
        let Some(exit) = exit else { return call(parameters) };
        let run = |reason, parameters: &mut P, status: &mut Status| {
            let Status { code, reason: why } = status;
            exit.run(reason, function, |point| enter(point, parameters, code, why))
        };
        let mut status = Status::OK;
        match run(x::MQXR_BEFORE, parameters, &mut status) {
            x::MQXCC_OK => status = call(parameters),
            x::MQXCC_SKIP_FUNCTION if exit.switches.after_exit_follows_skip => {}
            x::MQXCC_SKIP_FUNCTION => return status,
            x::MQXCC_SUPPRESS_FUNCTION => status = Status::failed(mq::MQRC_SUPPRESSED_BY_EXIT),
            _ => status = Status::failed(mq::MQRC_API_EXIT_ERROR),
        }
        match run(x::MQXR_AFTER, parameters, &mut status) {
            x::MQXCC_FAILED => Status::failed(mq::MQRC_API_EXIT_ERROR),
            _ => status,
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.get().is_some()
    }

    pub fn is_in(&self, function: i32) -> bool {
        self.running.get() == Some(function)
    }

    pub fn while_running<T>(&self, function: i32, work: impl FnOnce() -> T) -> T {
        self.running.set(Some(function));
        let result = work();
        self.running.set(None);
        result
    }
}

impl Drop for Exit {
    fn drop(&mut self) {
        handles::delete(self.handle);
    }
}

impl Points {
    fn none() -> Box<Self> {
        Box::new(Self { all: [[0; FUNCTIONS]; 4], properties: None })
    }
}

pub(super) unsafe extern "C" fn MQXEP(
    _config: *mut MQIEP,
    reason: i32,
    function: i32,
    entry: *mut c_void,
    options: *const MQXEPO,
    code: Long,
    why: Long,
) {
    let mut points = REGISTERING.take();
    // SAFETY: by the verb's contract.
    let group = unsafe {
        raw::load(options).and_then(|MQXEPO { mut ExitProperties, .. }| {
            raw::anchor(options.cast(), &mut ExitProperties);
            raw::text(&ExitProperties)
        })
    };
    if let Some((points, group)) = points.as_mut().zip(group.filter(|it| !it.is_empty())) {
        points.properties = Some(group + ".");
    }
    let slot = points.as_mut().and_then(|points| points.all.get_mut(reason as usize));
    let slot = slot.and_then(|all| all.get_mut(function as usize));
    let result = slot.map(|slot| *slot = entry as usize).ok_or(mq::MQRC_FUNCTION_ERROR);
    REGISTERING.set(points);
    // SAFETY: by the verb's contract.
    unsafe { answer(result, code, why) }
}
