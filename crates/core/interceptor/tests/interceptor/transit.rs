//! A stand-in for Vault that counts unwraps, and fails or holds them when told to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Default)]
pub struct Switches {
    pub unwraps: AtomicUsize,
    pub sealed: AtomicBool,
    pub hold: AtomicBool,
}

pub struct Transit {
    /// The policy's `master`.
    pub master: String,
    pub switches: Arc<Switches>,
    _token: tempfile::NamedTempFile,
}

impl Transit {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let token = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token, "token").unwrap();
        let master = format!(
            r#"{{ vault = {{ address = "http://{}", mount = "transit", key = "k", token_file = {:?} }} }}"#,
            listener.local_addr().unwrap(),
            token.path(),
        );
        let switches = Arc::<Switches>::default();
        let shared = Arc::clone(&switches);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let switches = Arc::clone(&shared);
                std::thread::spawn(move || answer(&stream, &switches));
            }
        });
        Self { master, switches, _token: token }
    }

    /// How many unwraps were asked for since the last call.
    pub fn take_unwraps(&self) -> usize {
        self.switches.unwraps.swap(0, SeqCst)
    }
}

fn answer(mut stream: &TcpStream, switches: &Switches) {
    let mut reader = BufReader::new(stream);
    let mut length = 0;
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        if let Some(digits) = line.to_lowercase().strip_prefix("content-length: ") {
            length = digits.parse().unwrap();
        }
    }
    let request: Value = serde_json::from_reader(reader.take(length)).unwrap();
    let hold = switches.hold.load(SeqCst);
    switches.unwraps.fetch_add(request["ciphertext"].is_string().into(), SeqCst);
    while hold && switches.hold.load(SeqCst) {
        std::thread::sleep(Duration::from_millis(5));
    }
    let data = json!({ "plaintext": request["ciphertext"], "ciphertext": request["plaintext"] });
    let (status, body) = if switches.sealed.load(SeqCst) {
        (503, json!({ "errors": ["Vault is sealed"] }).to_string())
    } else {
        (200, json!({ "data": data }).to_string())
    };
    let _ = write!(stream, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len());
}
