//! `doctor` on `qm.ini` and MQSC.

use mqseal_tests::Site;
use serde_json::Value;

use crate::{RULES, findings};

/// Laid out as by `dmpmqcfg -a`, which has comments within its commands.
const DUMP: &str = "\
* Queue manager name: QM1
ALTER QMGR +
*  ALTDATE(2026-01-05) +
   DEADQ('DLQ') +
   FORCE
DEFINE QLOCAL('PAY.IN') +
*  CURDEPTH(12) +
   BOQNAME(' ') +
   DESCR('It''s not BOQNAME(X); (really)') +
   STREAMQ(' ') +
   REPLACE
DEFINE QLOCAL('MQSEAL.QUARANTINE') MAXMSGL(104857600) REPLACE
DEFINE TOPIC('PAYMENTS') TOPICSTR('pay') REPLACE
SET AUTHREC +
   PROFILE('PAY.**') +
   AUTHADD(BROWSE,GET)
";

#[test]
fn each_way_round_a_rule_is_found() {
    let site = Site::new(&format!("{RULES}topics = ['pay/#']"));
    for (more, found) in [
        ("", ""),
        ("DEFINE QALIAS('PAY.A') TARGET('PAY.IN')", ""),
        ("DEFINE QALIAS('A') TARGET('PAY.IN')", "problem missed-alias"),
        ("def qa (pay.a) targq (base);", "problem missed-alias"),
        ("DEFINE QALIAS(PAY.A) TARGTYPE(TOPIC) TARGET(PAYMENTS)", ""),
        ("DEFINE QALIAS(A) TARGET(PAY.IN)\nDELETE QALIAS(A)", ""),
        ("DEFINE QREMOTE(PAY.OUT) RNAME(FAR)", "problem missed-remote"),
        ("ALTER QLOCAL(PAY.IN) BOQNAME(PAY.BACK)", ""),
        ("ALTER QLOCAL(PAY.IN) BOQNAME('PAY.BA+\n   CK')", ""),
        ("ALTER QLOCAL(PAY.IN) BOQNAME('pay.back')", "problem missed-backout"),
        ("ALTER QLOCAL(PAY.IN) BOQNAME(DLQ)", "warning missed-backout"),
        ("DEF QL(T) BOQNAME(B)\nDEF QL(PAY.2) LIKE(T)", "problem missed-backout"),
        ("ALTER QLOCAL(PAY.IN) STREAMQ(COPY)", "problem missed-streaming"),
        ("DEFINE QLOCAL(FEED) STREAMQ(PAY.IN)", "problem missed-streaming"),
        ("DEFINE SUB(S) TOPICOBJ(PAYMENTS) TOPICSTR('eu/#') DEST(PAY.IN)", ""),
        ("DEFINE SUB(S) TOPICOBJ(PAYMENTS) TOPICSTR('eu') DEST(Q)", "problem missed-subscription"),
        ("DEFINE SUB(S) TOPICSTR('#') DEST(PAY.IN)", "problem missed-subscription"),
        ("DEFINE SUB(S) TOPICSTR('news/#') DEST(Q)", ""),
        ("DEFINE SUB(S) TOPICOBJ(GONE) DEST(Q)", "unchecked not-understood"),
        ("DELETE QLOCAL(MQSEAL.QUARANTINE)", "problem no-quarantine"),
        ("ALTER QLOCAL(MQSEAL.QUARANTINE) MAXMSGL(100)", "warning short-quarantine"),
        ("DELETE QLOCAL(PAY.IN)", "warning matches-nothing"),
        ("DEFINE QLOCAL(CUT) +", "unchecked not-understood"),
        ("DEFINE QLOCAL(Q) +\nDEFINE QALIAS(A) TARGET(PAY.IN)", "unchecked not-understood"),
    ] {
        assert_eq!(findings(&site, format!("{DUMP}{more}")).join(", "), found, "{more}");
    }
}

#[test]
fn a_dump_that_windows_saved_reads_the_same() {
    let site = Site::new(RULES);
    let text = format!("\u{feff}{DUMP}DEFINE QALIAS(A) +\n TARGET(PAY.IN)\n").replace('\n', "\r\n");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = [&text.as_bytes()[3..], b"ALTER QLOCAL(PAY.IN) DESCR('f\xfcr')"].concat();
    for bytes in [text.into_bytes(), wide, latin] {
        assert_eq!(findings(&site, bytes), ["problem missed-alias"]);
    }
}

#[test]
fn the_stanza_that_setup_prints_passes_and_its_mistakes_do_not() {
    let site = Site::new(RULES);
    let setup: Value = serde_json::from_str(&site.run(&["setup", "ibmmq", "--json"]).ok()).unwrap();
    let good =
        format!("#* qm.ini *#\nLog:\n   LogType=CIRCULAR\n{}\n", setup["stanza"].as_str().unwrap());
    let other = |sequence| format!("{good}ApiExitLocal:\n Name=audit\n Sequence={sequence}\n");
    for (ini, found) in [
        (other(100), ""),
        (other(1000), "problem plugin-order"),
        (good.replace("ApiExitLocal", "ApiExitTemplate"), "problem not-loaded"),
        (good.repeat(2), "problem loaded-twice"),
        (good.replace("MqsealInit", "EntryPoint"), "problem stanza"),
        (good.replace("policy.toml", "a-name-that-is-cut-short.toml"), "problem stanza"),
        (good.replace("policy.toml", "draft.toml"), "problem other-policy"),
        (good.replace("ibmmq/mqseal", "ibmmq/mqseal_r"), "problem missing"),
    ] {
        assert_eq!(findings(&site, &ini).join(", "), found, "{ini}");
    }
}
