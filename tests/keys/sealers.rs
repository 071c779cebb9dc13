//! `key destroy` and the running programs that may still seal with the key.

use std::fs;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use mqseal_tests::ibmmq::{Manager, eventually, settle, text_md};
use mqseal_tests::{Run, Site};

const OTHER: &str = "[[protect]]\nname = 'other'\nqueues = ['OTHER']\nallow.get = ['*']\n";
const PAY: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY']\ntenant = 'a'\nallow.get = ['*']\n\
    allow.move = ['user:mover']\n[[tenant]]\nname = 'a'\nmembers = ['user:app', 'user:mover']\n";
const TAKE_UP: Duration = Duration::from_secs(5);

/// This process has sealed with `key`. The store `CLEAN` holds only another rule's message.
struct Running {
    manager: Manager,
    site: Site,
    key: String,
}

impl Running {
    /// `audit` is more settings for that table.
    fn new(audit: &str) -> Self {
        let site = Site::new(&format!("{audit}\n{PAY}"));
        let key = site.keys("active").remove(0);
        site.set_rules(&format!("{audit}\n{OTHER}{PAY}"));
        site.manager("CLEAN", &["OTHER"]);
        site.run_with_input(&["sandbox", "put", "CLEAN", "OTHER"], b"other").ok();
        let manager = site.manager("QM", &["PAY", "OTHER"]);
        manager.put("app", "PAY", "first").unwrap();
        Self { manager, site, key }
    }

    fn rotate(&self) {
        self.site.run(&["key", "rotate", "pay"]).ok();
    }

    fn destroy(&self, more: &[&str]) -> Run {
        self.site.run(&[&["key", "destroy", &self.key, "--scan", "CLEAN"], more].concat())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.site.dir().join(name)
    }

    /// Runs a step while a file is cut short, once this process must have noticed.
    fn while_cut<T>(&self, name: &str, step: impl FnOnce() -> T) -> T {
        let good = fs::read(self.path(name)).unwrap();
        fs::write(self.path(name), &good[..15]).unwrap();
        settle();
        let result = step();
        fs::write(self.path(name), good).unwrap();
        result
    }

    fn audit_files(&self, part: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("audit")).unwrap().map(|entry| entry.unwrap());
        let files = files.filter(|file| file.file_name().to_string_lossy().contains(part));
        files.map(|file| file.path()).collect()
    }

    /// Makes the trail as another sort of process would have written it.
    fn edit_trail(&self, from: &str, to: &str) {
        for file in self.audit_files(".jsonl") {
            fs::write(&file, fs::read_to_string(&file).unwrap().replace(from, to)).unwrap();
        }
    }

    #[track_caller]
    fn assert_refused(&self, run: &Run, why: &str) {
        assert!(run.status == 1 && run.stderr.contains(why), "{run:?}");
        assert!(self.site.keys("destroyed").is_empty() && self.audit_files("stop-").is_empty());
    }

    #[track_caller]
    fn assert_named(&self, run: &Run, why: &str) {
        self.assert_refused(run, why);
        self.assert_refused(run, &format!("process {} (ibmmq)", std::process::id()));
    }
}

#[test]
fn straight_after_a_rotation_it_refuses_until_the_program_has_taken_that_up() {
    // A machine so slow that it was not straight after has another try.
    let (it, run) = loop {
        let (it, started) = (Running::new("messages = false"), Instant::now());
        it.rotate();
        let run = it.destroy(&[]);
        if run.status != 0 || started.elapsed() < TAKE_UP {
            break (it, run);
        }
    };
    it.assert_named(&run, "has not taken up this keyring yet");
    settle();
    it.manager.put("app", "PAY", "second").unwrap();
    it.destroy(&[]).ok();
}

#[test]
fn a_program_that_cannot_reload_is_named_by_status_and_by_destroy_until_it_can() {
    let it = Running::new("");
    let errors = || {
        let status: serde_json::Value = it.site.run(&["status", "--json"]).ok().parse().unwrap();
        let in_text = it.site.run(&["status"]).ok().contains("cannot reload the keyring");
        let error = status["processes"][0]["keyring_error"].as_str().map(str::to_owned);
        assert_eq!(in_text, error.is_some());
        error
    };
    it.rotate();
    assert_eq!(errors(), None);
    it.while_cut("keyring.json", || it.manager.put("app", "PAY", "by the last good copy").unwrap());
    assert!(errors().unwrap().contains("cut short"));
    it.assert_named(&it.destroy(&[]), "cannot reload the keyring (the keyring");

    eventually(|| it.manager.put("app", "PAY", "later").is_ok() && errors().is_none());
    it.destroy(&[]).ok();
    it.site.run(&["audit", "verify"]).ok();
}

#[test]
fn an_idle_program_does_not_block_it_and_never_seals_with_the_key_again() {
    let it = Running::new("");
    it.rotate();
    eventually(|| it.destroy(&[]).status == 0);
    it.while_cut("keyring.json", || {
        assert!(it.manager.put("app", "PAY", "would be lost").is_err());
        it.manager.put("app", "OTHER", "under a key that lives").unwrap();
    });
    assert!(it.site.log().contains("is being destroyed, or has been"));
    eventually(|| it.manager.put("app", "PAY", "later").is_ok());
}

#[test]
fn a_program_that_the_trail_does_not_show_never_seals_with_the_key_again() {
    let it = Running::new("on_failure = 'continue'\nmessages = false");
    it.rotate();
    it.audit_files(".jsonl").iter().for_each(|file| fs::remove_file(file).unwrap());
    it.destroy(&[]).ok();
    assert!(it.while_cut("keyring.json", || it.manager.put("app", "PAY", "lost")).is_err());
}

#[test]
fn an_idle_program_that_may_not_reload_blocks_it() {
    for (from, to, why) in [
        ("\"keyring_file\"", "\"other\"", "Restart it on this release"),
        ("/keyring.json", "/copy.json", "copy.json. Bring that file up to date"),
        ("\"load\"", "\"archived\"", "has not taken up this keyring"),
    ] {
        let it = Running::new("");
        it.edit_trail(from, to);
        it.rotate();
        it.assert_named(&it.destroy(&[]), why);
        let forced = it.destroy(&["--force"]);
        assert!(forced.status == 0 && forced.stderr.contains(why), "{forced:?}");
    }
}

#[test]
fn a_program_on_another_host_blocks_it_until_it_is_said_to_have_stopped() {
    let it = Running::new("messages = false");
    // The first connection closed the trail, as an ended process would have.
    let _connected = it.manager.connect("app");
    it.manager.put("app", "PAY", "second").unwrap();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    it.edit_trail(&format!("\"host\":\"{}\"", host.trim()), "\"host\":\"far\"");
    it.rotate();
    let stopped = format!("far:{}", std::process::id());
    it.assert_named(&it.destroy(&["--stopped", "far:1"]), &format!("add --stopped {stopped}"));
    it.destroy(&["--stopped", &stopped]).ok();
}

#[test]
fn a_trail_that_cannot_be_read_blocks_it() {
    let it = Running::new("");
    it.rotate();
    std::os::unix::fs::symlink("gone", it.path("audit/other.jsonl")).unwrap();
    it.assert_refused(&it.destroy(&[]), "other.jsonl: cannot be read");
}

#[test]
fn a_tenant_goes_only_once_no_program_has_its_rules() {
    let it = Running::new("");
    let destroy = || it.site.run(&["key", "destroy", "--tenant", "a", "--scan", "CLEAN"]);
    it.site.set_rules(OTHER);
    it.while_cut("policy.toml", || it.manager.put("app", "PAY", "by the last good copy").unwrap());
    it.assert_named(&destroy(), "cannot reload the policy");
    settle();
    it.manager.put("app", "OTHER", "by the new policy").unwrap();
    destroy().ok();
    assert_eq!(it.site.keys("destroyed"), [&*it.key]);
}

#[test]
fn a_message_that_is_moved_behind_the_scan_blocks_it() {
    let (it, run) = std::iter::repeat_with(move_during_scan).flatten().next().unwrap();
    it.assert_refused(&run, "a message under the key was stored or moved during the scan");
}

/// `None` if the command had finished before it could be held at the keyring's lock.
fn move_during_scan() -> Option<(Running, Run)> {
    let it = Running::new("");
    let sealed = it.manager.stored("PAY").data;
    it.rotate();
    settle();
    it.manager.put("app", "PAY", "second").unwrap();
    let store = format!("{}\0", it.path("CLEAN/queues.log").display());
    // SAFETY: the path ends in a zero, and the new descriptor has no other owner.
    let mut opens = unsafe {
        let watch = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
        assert!(libc::inotify_add_watch(watch, store.as_ptr().cast(), libc::IN_OPEN) >= 0);
        fs::File::from_raw_fd(watch)
    };
    let mut command = it.site.command(&["key", "destroy", &it.key, "--scan", "CLEAN"]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| !it.audit_files("stop-").is_empty());
    let lock = fs::File::open(it.path("keyring.json")).unwrap();
    lock.lock().unwrap();
    let is_held =
        !fs::read_to_string(it.path("keyring.json")).unwrap().contains("\"destroyed\": 1");
    eventually(|| opens.read(&mut [0; 256]).is_ok());
    let to = mqseal_mqi::Target::queue("PAY");
    let moved = it.manager.connect("mover").send(to, text_md(), &[], &sealed);
    lock.unlock().unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into();
    let run = Run { status: output.status.code().unwrap(), stdout: String::new(), stderr };
    is_held.then(|| moved.map(|_| (it, run)).unwrap())
}
