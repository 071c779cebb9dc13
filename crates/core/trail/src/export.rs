//! A record as one line for a log collector.

use std::fmt::Write;

use crate::Record;
use crate::line::acts_on_a_display;

/// Facility 13, log audit.
const FACILITY: u8 = 13;

/// RFC 5612 sets this enterprise number aside for examples. mqseal has none of its own.
const DATA_ID: &str = "mqseal@32473";

impl Record {
    /// JSON, with nothing in it that a terminal would act on.
    pub fn to_json(&self) -> String {
        // A record is strings and numbers, which always serialise.
        escape(&serde_json::to_string(self).unwrap_or_default(), &[])
    }

    /// ArcSight's Common Event Format.
    pub fn to_cef(&self) -> String {
        let header = |text: &str| escape(text, &['\\', '|']);
        let (action, outcome) = (header(&self.action), header(&self.outcome));
        let severity = self.by_outcome([1, 7, 5]);
        let version = env!("CARGO_PKG_VERSION");
        let mut line = format!(
            "CEF:0|mqseal|mqseal|{version}|{action}|{action} {outcome}|{severity}|rt={}",
            self.time.as_millisecond()
        );
        let mut add = |name: &str, value: &str| {
            if !value.is_empty() {
                let _ = write!(line, " {name}={}", escape(value, &['\\', '=']));
            }
        };
        add("externalId", &format!("{}:{}", self.stream, self.seq));
        add("act", &self.action);
        add("outcome", &self.outcome);
        add("suser", &self.user);
        add("dvchost", &self.host);
        add("deviceProcessName", &self.program);
        add("dvcpid", &number(self.pid));
        add("cnt", &number(self.count));
        add("reason", &self.cause);
        add("msg", &self.detail);
        for (slot, (label, value)) in CEF_SLOTS.into_iter().zip(self.custom_fields()) {
            if !value.is_empty() {
                add(&format!("{slot}Label"), label);
                add(slot, value);
            }
        }
        line
    }

    /// An RFC 5424 syslog message, with the fields as structured data.
    pub fn to_rfc5424(&self) -> String {
        let priority = FACILITY * 8 + self.by_outcome([6, 4, 3]);
        let (host, pid) = (header_word(&self.host, 255), header_word(&number(self.pid), 128));
        let (time, id) = (self.time, header_word(&self.action, 32));
        let mut line = format!("<{priority}>1 {time:.6} {host} mqseal {pid} {id} [{DATA_ID}");
        let (seq, count) = (self.seq.to_string(), number(self.count));
        let fields = [
            ("stream", &*self.stream),
            ("seq", &seq),
            ("action", &self.action),
            ("outcome", &self.outcome),
            ("user", &self.user),
            ("program", &self.program),
            ("cause", &self.cause),
            ("count", &count),
            ("detail", &self.detail),
        ];
        for (name, value) in fields.into_iter().chain(self.custom_fields()) {
            if !value.is_empty() {
                let _ = write!(line, " {name}=\"{}\"", escape(value, &['\\', '"', ']']));
            }
        }
        line + "]"
    }

    /// The fields that CEF has no name for.
    fn custom_fields(&self) -> [(&'static str, &str); CEF_SLOTS.len()] {
        [
            ("destination", &self.destination),
            ("rule", &self.rule),
            ("origin", &self.origin),
            ("key", &self.key),
            ("message", &self.message),
            ("message_id", &self.message_id),
            ("policy", &self.policy),
            ("keyring", &self.keyring),
        ]
    }

    fn by_outcome(&self, [ok, refused, failed]: [u8; 3]) -> u8 {
        match &*self.outcome {
            "ok" if self.action != "quarantine" => ok,
            "ok" | "refused" => refused,
            _ => failed,
        }
    }
}

const CEF_SLOTS: [&str; 8] =
    ["cs1", "cs2", "cs3", "cs4", "cs5", "cs6", "flexString1", "flexString2"];

fn number(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Puts a backslash before each of `special`, and spells out what would end or disguise a line.
/// Where a backslash is special, the spelling's own is escaped, so it is read back as text.
fn escape(text: &str, special: &[char]) -> String {
    let backslash = if special.contains(&'\\') { r"\\" } else { r"\" };
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if acts_on_a_display(c) {
            let _ = write!(escaped, "{backslash}u{:04x}", u32::from(c));
        } else {
            escaped.extend(special.contains(&c).then_some('\\'));
            escaped.push(c);
        }
    }
    escaped
}

/// A field of RFC 5424's header, which is printable ASCII with no space.
fn header_word(text: &str, max: usize) -> String {
    let word = text.chars().take(max).map(|c| if c.is_ascii_graphic() { c } else { '_' });
    if text.is_empty() { "-".into() } else { word.collect() }
}
