//! A master key in Vault's transit engine.
//!
//! A connection lasts for one operation, so none is carried over a fork. The address, the
//! token and the trusted authorities come from the policy alone.

use std::io::Read;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use zeroize::Zeroizing;

use super::{Failure, Guard, secret_file};
use crate::crypto::{self, Key};
use crate::document::Slot;
use crate::{Error, storage};

/// For a whole request. An application's call may be waiting on it.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_REPLY_BYTES: usize = 64 * 1024;
const MAX_CA_BYTES: u64 = 4 << 20;

pub struct Transit {
    agent: Agent,
    /// Up to and including the mount.
    engine: String,
    key: String,
    token: Zeroizing<Vec<u8>>,
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    plaintext: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ciphertext: Option<&'a str>,
    associated_data: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    data: Option<Texts>,
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct Texts {
    plaintext: Option<String>,
    ciphertext: Option<String>,
}

impl Transit {
    pub fn new(
        address: &str,
        mount: &str,
        key: &str,
        token_file: &Path,
        ca_file: Option<&Path>,
    ) -> Result<Self, Failure> {
        check_address(address)?;
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the provider that has it would \
                      link AWS-LC into every plugin, even the portable build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(ca_file.map_or(Ok(RootCerts::WebPki), read_authorities)?)
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .build();
        let config = Config::builder()
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .user_agent("mqseal")
            .tls_config(tls)
            .build();
        let (address, mount) = (address.trim_end_matches('/'), escape(mount.trim_matches('/')));
        Ok(Self {
            agent: Agent::with_parts(config, DefaultConnector::new(), ThreadlessResolver),
            engine: format!("{address}/v1/{mount}"),
            key: escape(key),
            token: secret_file::read("Vault token file", token_file)?,
        })
    }

    fn call(&self, operation: &str, request: &Request) -> Result<Texts, Failure> {
        let mut token = HeaderValue::from_bytes(self.token.trim_ascii()).map_err(|_| {
            Failure::Unavailable("its token_file must hold the token alone, on one line".into())
        })?;
        token.set_sensitive(true);
        let mut body = Zeroizing::new(Vec::with_capacity(1024));
        serde_json::to_writer(&mut *body, request).expect("strings serialise");
        let response = self
            .agent
            .post(format!("{}/{operation}/{}", self.engine, self.key))
            .header("X-Vault-Token", token)
            // Vault Agent and Vault Proxy can be set to insist on it.
            .header("X-Vault-Request", "true")
            .content_type("application/json")
            .send(&body[..])
            .map_err(explain_transport)?;
        let status = response.status().as_u16();
        let mut text = Zeroizing::new(Vec::with_capacity(MAX_REPLY_BYTES + 1));
        let mut reader = response.into_body().into_reader().take(MAX_REPLY_BYTES as u64);
        reader.read_to_end(&mut text).map_err(|cause| explain_transport(cause.into()))?;
        match serde_json::from_slice(&text).unwrap_or_default() {
            Reply { data: Some(texts), .. } if status == 200 => Ok(texts),
            Reply { errors, .. } => Err(explain_status(status, operation, &errors)),
        }
    }
}

impl Guard for Transit {
    fn wrap(&self, identity: &[u8], root: &Key) -> Result<(String, String), Failure> {
        let root = Zeroizing::new(STANDARD.encode(root));
        let associated_data = STANDARD.encode(identity);
        let request = Request { plaintext: Some(&root), ciphertext: None, associated_data };
        Ok((String::new(), self.call("encrypt", &request)?.ciphertext.ok_or_else(not_vault)?))
    }

    fn unwrap(&self, identity: &[u8], slot: &Slot) -> Result<Zeroizing<Key>, Failure> {
        let associated_data = STANDARD.encode(identity);
        let request = Request { plaintext: None, ciphertext: Some(&slot.wrapped), associated_data };
        let root = Zeroizing::new(self.call("decrypt", &request)?.plaintext.ok_or_else(not_vault)?);
        let root = Zeroizing::new(STANDARD.decode(&*root).map_err(|_| not_vault())?);
        crypto::to_key(&root).ok_or_else(not_vault)
    }
}

/// ureq's own resolver starts a thread, which could outlive an unloaded plugin. The price is
/// that a name lookup is bounded by the system's resolver and not by [`TIMEOUT`].
#[derive(Debug)]
struct ThreadlessResolver;

impl Resolver for ThreadlessResolver {
    fn resolve(
        &self,
        uri: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let parts = uri.scheme().zip(uri.authority());
        let host = parts.and_then(|(scheme, host)| DefaultResolver::host_and_port(scheme, host));
        let found = host.and_then(|host| host.to_socket_addrs().ok()).into_iter().flatten();
        let encrypted = uri.scheme_str() == Some("https");
        let mut addresses = self.empty();
        for address in found.filter(|address| encrypted || address.ip().is_loopback()).take(8) {
            addresses.push(address);
        }
        if addresses.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(addresses) }
    }
}

fn check_address(address: &str) -> Result<(), Failure> {
    let uri = address.parse::<Uri>().unwrap_or_default();
    let is_loopback = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let problem = match (uri.scheme_str(), uri.host()) {
        (Some("https"), Some(_)) => return Ok(()),
        (Some("http"), Some(host)) if is_loopback(host) => return Ok(()),
        (Some("http"), _) => "plain http would show the keys to the network: use https://",
        _ => "the address must be a URL that starts with https://",
    };
    Err(Failure::Unavailable(problem.into()))
}

fn read_authorities(path: &Path) -> Result<RootCerts, Error> {
    let refuse = |problem| Error::SecretFile { what: "CA file", path: path.to_owned(), problem };
    let mut pem = Vec::new();
    storage::open_regular(path, false)
        .and_then(|file| file.take(MAX_CA_BYTES).read_to_end(&mut pem))
        .map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let certificates: Vec<_> = parse_pem(&pem)
        .map_while(Result::ok)
        .filter_map(|item| if let PemItem::Certificate(found) = item { Some(found) } else { None })
        .collect();
    if certificates.is_empty() {
        return Err(refuse("holds no certificate: it must be in PEM form".into()));
    }
    Ok(certificates.into())
}

fn explain_transport(error: ureq::Error) -> Failure {
    let inner = if let ureq::Error::Io(cause) = &error { cause.get_ref() } else { None };
    let is_tls = matches!(error, ureq::Error::Rustls(_))
        || inner.is_some_and(|inner| inner.is::<rustls::Error>());
    Failure::Unavailable(match error {
        ureq::Error::Timeout(_) => format!(
            "Vault did not answer within {} seconds. Check that it is running and reachable",
            TIMEOUT.as_secs()
        ),
        ureq::Error::HostNotFound => "its host name does not resolve. Check `address`".into(),
        error if is_tls => format!(
            "TLS failed ({error}). Check `address`, and name a private authority in `ca_file`"
        ),
        error => format!("Vault cannot be reached ({error}). Check that it is running"),
    })
}

fn explain_status(status: u16, operation: &str, errors: &[String]) -> Failure {
    let said = errors.iter().flat_map(|error| error.split_whitespace()).collect::<Vec<_>>();
    let said: String = said.join(" ").chars().filter(|c| !c.is_control()).take(200).collect();
    Failure::Unavailable(match status {
        200 => return not_vault(),
        400 if !said.is_empty() => return Failure::Rejected(format!("Vault says: {said}")),
        300..=399 => "Vault redirects, which is never followed. Name the active node".into(),
        401 | 403 => format!(
            "Vault denied the token ({said}). Put a token that may update the key's \
             {operation} path in token_file"
        ),
        404 => format!("Vault has no such path ({said}). Check `mount`"),
        503 if said.contains("sealed") => "Vault is sealed. Unseal it".into(),
        _ => format!("Vault answered with status {status} ({said}). Check its health"),
    })
}

fn not_vault() -> Failure {
    Failure::Unavailable("the answer is not from a transit engine. Check `address`".into())
}

fn escape(path: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b'/' | b'-' | b'_' | b'.' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(escape_byte).collect()
}

#[cfg(test)]
mod tests {
    use super::check_address;

    #[test]
    fn plain_http_goes_only_to_loopback() {
        for good in ["https://vault.example", "http://127.0.0.1:1", "http://[::1]:1"] {
            assert!(check_address(good).is_ok(), "{good}");
        }
        for bad in ["http://vault.example", "http://127.0.0.1@vault.example", "vault:8200", ""] {
            assert!(check_address(bad).is_err(), "{bad}");
        }
    }
}
