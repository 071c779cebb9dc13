//! A connection through IBM's library, which is loaded at run time.

use std::ffi::c_void;
use std::path::PathBuf;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use libmqm_sys::exits::MQIEP;
use libmqm_sys::{self as mq};
use mqseal_mqformat::field;

use crate::calls::call;
use crate::{Mqi, Reason, Status};

const LIBRARY: &str = "libmqm_r.so";

type Connect = unsafe extern "C" fn(*const c_void, *mut c_void, *mut i32, *mut i32, *mut i32);

/// A connection in bindings mode. It disconnects when dropped, which commits.
pub struct Connection(Mqi);

/// Why there is no connection.
#[derive(Debug)]
pub enum ConnectError {
    /// What the loader said of the library.
    Library(String),
    /// What MQCONNX said.
    Failed(Reason),
}

impl Connection {
    /// Connects to a queue manager on this host. The library is looked for on the loader's path,
    /// under `MQ_INSTALLATION_PATH`, and in `/opt/mqm`.
    pub fn open(manager: &str) -> Result<Self, ConnectError> {
        let (table, connect) = load().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            ConnectError::Library(cause.unwrap_or_else(|| error.to_string()))
        })?;
        let (name, mut hconn) = (field::padded::<48>(manager), mq::MQHC_UNUSABLE_HCONN);
        // An MQCNO of version 1: StrucId, Version and Options.
        let mut options = [i32::from_ne_bytes(*b"CNO "), 1, mq::MQCNO_LOCAL_BINDING];
        let Status { mut code, mut reason } = Status::OK;
        let (name, options) = (name.as_ptr().cast(), options.as_mut_ptr().cast());
        // SAFETY: these are MQCONNX's parameters, and each outlives the call.
        unsafe { connect(name, options, &mut hconn, &mut code, &mut reason) };
        Status { code, reason }.check().map_err(ConnectError::Failed)?;
        // SAFETY: neither the table nor the library is ever freed.
        Ok(Self(unsafe { Mqi::new(table, hconn) }))
    }
}

fn load() -> Result<(&'static MQIEP, Connect), libloading::Error> {
    let homes = std::env::var_os("MQ_INSTALLATION_PATH").into_iter().chain(["/opt/mqm".into()]);
    let homes = homes.map(PathBuf::from).filter(|home| home.is_absolute());
    // SAFETY: a library of this name is IBM's, whose verbs have the types of MQIEP's entries. An
    // entry of zeros is an absent one.
    unsafe {
        let open = |path: PathBuf| Library::open(Some(path.as_os_str()), RTLD_NOW | RTLD_GLOBAL);
        let library = open(LIBRARY.into()).or_else(|error| {
            let mut paths = homes.map(|home| home.join("lib64").join(LIBRARY));
            paths.find(|path| path.exists()).map_or(Err(error), open)
        })?;
        // MQ starts threads, so its library must stay.
        let library = std::mem::ManuallyDrop::new(library);
        let table = MQIEP {
            MQBACK_Call: Some(*library.get("MQBACK")?),
            MQCLOSE_Call: Some(*library.get("MQCLOSE")?),
            MQCMIT_Call: Some(*library.get("MQCMIT")?),
            MQDISC_Call: Some(*library.get("MQDISC")?),
            MQGET_Call: Some(*library.get("MQGET")?),
            MQINQ_Call: Some(*library.get("MQINQ")?),
            MQOPEN_Call: Some(*library.get("MQOPEN")?),
            MQPUT_Call: Some(*library.get("MQPUT")?),
            MQPUT1_Call: Some(*library.get("MQPUT1")?),
            ..std::mem::zeroed()
        };
        Ok((Box::leak(Box::new(table)), *library.get("MQCONNX")?))
    }
}

impl std::ops::Deref for Connection {
    type Target = Mqi;

    fn deref(&self) -> &Mqi {
        &self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: it takes only the handle.
        let _ = unsafe { call!(self.0, MQDISC_Call(&mut self.0.hconn)) };
    }
}
