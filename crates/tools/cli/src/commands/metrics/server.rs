//! As much of HTTP as a scrape needs: one request on each connection.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST: usize = 16 << 10;

/// How long a client has to send its request, and again to take the answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Answers with what `metrics` gives, for ever.
pub fn serve(listener: &TcpListener, metrics: &(dyn Fn() -> String + Sync)) -> ! {
    let (open, turn) = (&AtomicUsize::new(0), Mutex::new(()));
    // One at a time, so that many clients cannot take the broker's cores.
    let metrics = &|| {
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        metrics()
    };
    thread::scope(|scope| {
        loop {
            let has_room = open.load(Ordering::Relaxed) < MAX_CONNECTIONS;
            let Some(Ok((client, _))) = has_room.then(|| listener.accept()) else {
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            open.fetch_add(1, Ordering::Relaxed);
            let work = move || {
                let _ = answer(client, metrics);
                open.fetch_sub(1, Ordering::Relaxed);
            };
            if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                open.fetch_sub(1, Ordering::Relaxed);
            }
        }
    })
}

fn answer(mut client: TcpStream, metrics: &dyn Fn() -> String) -> io::Result<()> {
    let request = read_request(&mut client)?;
    let request = request.as_ref().map(|(method, path)| (&**method, &**path));
    let (status, body) = match request {
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", metrics()),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
        Some(_) => ("405 Method Not Allowed", "Use GET.\n".into()),
        None => ("400 Bad Request", "This port speaks plain HTTP.\n".into()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nX-Content-Type-Options: nosniff\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    if !matches!(request, Some(("HEAD", _))) {
        response += &body;
    }
    let (deadline, mut rest) = (Instant::now() + PATIENCE, response.as_bytes());
    while !rest.is_empty() {
        client.set_write_timeout(Some(time_until(deadline)?))?;
        rest = &rest[client.write(rest)?..];
    }
    Ok(())
}

/// The method and the path, or `None` for what is no request.
fn read_request(client: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (deadline, mut bytes, mut length) = (Instant::now() + PATIENCE, vec![0; MAX_REQUEST], 0);
    loop {
        client.set_read_timeout(Some(time_until(deadline)?))?;
        let more = client.read(&mut bytes[length..])?;
        length += more;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(String::from).zip(path.map(String::from)));
            }
            Ok(httparse::Status::Partial) if more > 0 && length < MAX_REQUEST => {}
            _ => return Ok(None),
        }
    }
}

fn time_until(deadline: Instant) -> io::Result<Duration> {
    deadline.checked_duration_since(Instant::now()).ok_or_else(|| io::ErrorKind::TimedOut.into())
}
