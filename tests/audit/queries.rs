//! `audit log --message-id` and `--follow`.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command};

use mqseal_tests::ibmmq::eventually;
use mqseal_tests::{Site, succeeds};
use mqseal_trail::{Action, Event, Outcome, Trail};
use serde_json::Value;

use crate::HOSTILE;
use crate::past::{names, site, traffic, writer};

const MQ_ID: &str = "414d5120514d312020202020202020206a1bc9e100a2ff40";
const JMS_ID: &str = "ID:shop-40315-1767000000000-1:1:1:1:7";

fn record(trail: &Trail, action: Action, user: &str, nonce: &[u8], message_id: &str) {
    let event = Event::new(action, Outcome::Ok);
    trail.record(&Event { user, message: nonce, message_id, ..event }).unwrap();
}

/// `audit log --follow`, which is killed when this is dropped.
struct Follower<'a>(&'a Site, Child);

impl<'a> Follower<'a> {
    fn start(site: &'a Site, filters: &[&str]) -> Self {
        let file = |name| File::create(site.dir().join(name)).unwrap();
        let mut command =
            site.command(&[&["audit", "log", "--follow", "--json"], filters].concat());
        Self(site, command.stdout(file("followed")).stderr(file("warnings")).spawn().unwrap())
    }

    #[track_caller]
    fn shows(&self, users: &[&str]) -> Vec<Value> {
        let text = || fs::read_to_string(self.0.dir().join("followed")).unwrap();
        eventually(|| text().matches('\n').count() >= users.len());
        let records: Vec<Value> =
            text().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        assert_eq!(records.iter().map(|it| &it["user"]).collect::<Vec<_>>(), users);
        records
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        let _ = self.1.kill().and_then(|()| self.1.wait());
    }
}

#[test]
fn a_message_is_found_by_its_brokers_id() {
    let site = site();
    let trail = writer(site.dir());
    record(&trail, Action::Put, "sender", &[1; 24], "");
    record(&trail, Action::Put, "other", &[2; 24], JMS_ID);
    record(&trail, Action::Put, "nameless", &[], "");
    record(&trail, Action::Get, "reader", &[1; 24], MQ_ID);
    record(&trail, Action::Get, "clear", &[], MQ_ID);
    record(&trail, Action::Get, "hostile", &[3; 24], HOSTILE);
    let users = |filters: &[&str]| {
        let records = site.records(&[&["--message-id"], filters].concat());
        records.iter().map(|it| it["user"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let upper = MQ_ID.to_uppercase();
    for id in [MQ_ID, &upper, &format!("ID:{MQ_ID}"), &format!("X'{upper}'")] {
        assert_eq!(users(&[id]), "sender reader clear");
    }
    assert_eq!(users(&[MQ_ID, "--action", "put"]), "sender");
    assert_eq!(users(&[JMS_ID]), "other");
    assert_eq!([users(&[&MQ_ID[..40]]), users(&[&JMS_ID.to_uppercase()])], ["", ""]);
    assert_eq!(site.run(&["audit", "log", "--message-id", ""]).status, 2);

    for (format, field) in [
        ("text", format!(" message_id={JMS_ID}")),
        ("cef", format!(" cs6Label=message_id cs6={JMS_ID}")),
        ("rfc5424", format!(" message_id=\"{JMS_ID}\"")),
    ] {
        let line = |id| site.run(&["audit", "log", "--message-id", id, "--format", format]).ok();
        assert!(line(JMS_ID).contains(&field), "{}", line(JMS_ID));
        assert!(line(HOSTILE).lines().count() == 1 && !line(HOSTILE).contains('\u{1b}'));
    }
}

#[test]
fn following_shows_each_record_once_whatever_becomes_of_the_files() {
    let site = site();
    let audit = site.dir().join("audit");
    traffic(&site, 3);
    let follower = Follower::start(&site, &["--action", "get"]);
    follower.shows(&["app"]);
    traffic(&site, 2);
    let trail = writer(site.dir());
    record(&trail, Action::Get, "a", &[], "");
    follower.shows(&["app", "app", "a"]);

    // Half a line waits for its other half, while other files go on.
    let files = names(&site, "audit", ".jsonl");
    let text = fs::read_to_string(audit.join(files.last().unwrap())).unwrap();
    let line = text.lines().last().unwrap().replace("\"a\"", "\"slow\"");
    let line = line.replace("\"stream\":\"", "\"stream\":\"0") + "\n";
    let mut slow = File::create(audit.join("slow.jsonl")).unwrap();
    slow.write_all(&line.as_bytes()[..70]).unwrap();
    record(&trail, Action::Get, "b", &[], "");
    let records = follower.shows(&["app", "app", "a", "b"]);
    assert_eq!(records[3]["pid"], std::process::id(), "its chain's first record was forgotten");
    slow.write_all(&line.as_bytes()[70..]).unwrap();
    follower.shows(&["app", "app", "a", "b", "slow"]);

    succeeds(Command::new("gzip").arg(audit.join(&files[0])));
    fs::rename(audit.join(&files[1]), audit.join("moved.jsonl")).unwrap();
    fs::write(audit.join("lost.jsonl.xz"), "").unwrap();
    let warnings = || fs::read_to_string(site.dir().join("warnings")).unwrap();
    eventually(|| warnings().contains("lost.jsonl.xz"));
    record(&trail, Action::Get, "c", &[], "");
    follower.shows(&["app", "app", "a", "b", "slow", "c"]);
    assert_eq!(warnings().matches("lost.jsonl.xz").count(), 1);
}

#[test]
fn following_a_message_shows_its_put_once_a_get_names_it() {
    let site = site();
    let trail = writer(site.dir());
    record(&trail, Action::Put, "sender", &[1; 24], "");
    record(&trail, Action::Get, "clear", &[], MQ_ID);
    let follower = Follower::start(&site, &["--message-id", MQ_ID]);
    follower.shows(&["clear"]);
    record(&trail, Action::Browse, "browser", &[1; 24], MQ_ID);
    record(&trail, Action::Get, "reader", &[1; 24], MQ_ID);
    follower.shows(&["clear", "sender", "browser", "reader"]);
}
