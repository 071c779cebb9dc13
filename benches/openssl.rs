//! The system's OpenSSL, as the bare cipher that the exit is measured against.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use libloading::Library;

type Context = *mut c_void;
type Init =
    unsafe extern "C" fn(Context, *const c_void, *const c_void, *const u8, *const u8, i32) -> i32;
type Update = unsafe extern "C" fn(Context, *mut u8, *mut i32, *const u8, i32) -> i32;
type Final = unsafe extern "C" fn(Context, *mut u8, *mut i32) -> i32;
type Control = unsafe extern "C" fn(Context, i32, i32, *mut u8) -> i32;

const GET_TAG: i32 = 0x10;
const SET_TAG: i32 = 0x11;

/// AES-256-GCM at its cheapest: keyed once, with a counter for a nonce and buffers that are kept.
pub struct OpenSsl {
    calls: (Init, Update, Final, Control),
    /// For opening, and for sealing.
    contexts: [Context; 2],
    counter: u128,
    plain: Vec<u8>,
    sealed: Vec<u8>,
    _library: Library,
}

impl OpenSsl {
    /// For messages of one size.
    pub fn new(size: usize) -> Result<Self, libloading::Error> {
        // SAFETY: these are libcrypto's functions with their own types, and the key has 32 bytes.
        unsafe {
            let library = Library::new("libcrypto.so.3")?;
            let new = *library.get::<unsafe extern "C" fn() -> Context>("EVP_CIPHER_CTX_new")?;
            let cipher =
                library.get::<unsafe extern "C" fn() -> *const c_void>("EVP_aes_256_gcm")?();
            let calls: (Init, Update, Final, Control) = (
                *library.get("EVP_CipherInit_ex")?,
                *library.get("EVP_CipherUpdate")?,
                *library.get("EVP_CipherFinal_ex")?,
                *library.get("EVP_CIPHER_CTX_ctrl")?,
            );
            let contexts = [0, 1].map(|seals| {
                let context = new();
                calls.0(context, cipher, null(), [9; 32].as_ptr(), null(), seals);
                context
            });
            Ok(Self {
                calls,
                contexts,
                counter: 0,
                plain: vec![7; size],
                sealed: vec![0; size],
                _library: library,
            })
        }
    }

    /// One seal and one open.
    pub fn round_trip(&mut self) {
        self.counter += 1;
        let ((init, update, finish, control), [opening, sealing]) = (self.calls, self.contexts);
        let (nonce, size, mut length, mut tag) =
            (self.counter.to_le_bytes(), self.plain.len() as i32, 0, [0; 16]);
        // SAFETY: both buffers have `size` bytes, the nonce at least 12, and the tag 16.
        unsafe {
            init(sealing, null(), null(), null(), nonce.as_ptr(), 1);
            update(sealing, self.sealed.as_mut_ptr(), &mut length, self.plain.as_ptr(), size);
            finish(sealing, null_mut(), &mut length);
            control(sealing, GET_TAG, 16, tag.as_mut_ptr());
            init(opening, null(), null(), null(), nonce.as_ptr(), 0);
            update(opening, self.plain.as_mut_ptr(), &mut length, self.sealed.as_ptr(), size);
            control(opening, SET_TAG, 16, tag.as_mut_ptr());
            assert_eq!(finish(opening, null_mut(), &mut length), 1);
        }
    }
}
