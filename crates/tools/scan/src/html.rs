//! The report as one page that needs nothing else.

use crate::{Counts, DestinationRow, Report};

/// A column's heading, and the class of its cells.
type Column = (&'static str, &'static str);

/// The page. Whatever came from the disk is escaped, and the page may run no script.
pub fn html(report: &Report) -> String {
    let (verdict, Counts { sealed, verified, partial, damaged, clear }) =
        (report.verdict, report.counts);
    let facts = [
        ("Scanned", report.paths.join(", ")),
        ("When", report.time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()),
        ("Policy", report.policy.clone().unwrap_or_else(|| "none".into())),
        ("Read", format!("{} bytes in {} files", report.bytes, report.files.len())),
        ("Searched for", report.searched.join("; ")),
        (
            "Envelopes",
            format!(
                "{sealed} whole, of which {verified} verified; {partial} partial; {damaged} damaged"
            ),
        ),
        ("Clear messages", clear.to_string()),
    ];
    let facts: String =
        facts.iter().map(|(name, fact)| format!("<dt>{name}<dd>{}\n", text(fact))).collect();
    let sections = [
        findings(report),
        journals(report),
        list("What could not be shown", &report.doubts),
        shares(report),
        list("Notes", &report.notes),
        destinations(report),
        keys(report),
        files(report),
        list("Passed over", &report.skipped),
    ];
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>mqseal disk scan: {name}</title>\n<style>\n{}</style>\n<h1>mqseal disk scan</h1>\n\
         <p class=\"verdict {name}\"><strong>{name}</strong>{}</p>\n<dl>\n{facts}</dl>\n{}\
         <p class=\"note\">This report covers these files at this time, and only what was searched for.</p>\n</html>\n",
        include_str!("report.css"),
        verdict.meaning(),
        sections.concat(),
        name = verdict.name(),
    )
}

fn findings(report: &Report) -> String {
    let columns = [
        ("Kind", "word"),
        ("What", "text"),
        ("Destination", "text"),
        ("File", "text"),
        ("Offset", "number"),
    ];
    let rows = report.findings.iter().map(|finding| {
        let (destination, offset) =
            (finding.destination.as_deref(), finding.offset.map(|at| at.to_string()));
        [
            finding.kind,
            &finding.detail,
            destination.unwrap_or(""),
            &finding.file,
            &offset.unwrap_or_default(),
        ]
        .map(text)
    });
    let more =
        (report.unlisted > 0).then(|| format!("<p>{} more are not listed.</p>\n", report.unlisted));
    table("Findings", columns, rows) + &more.unwrap_or_default()
}

fn journals(report: &Report) -> String {
    let rows = report.journals.iter().map(|row| {
        let waiting = row.waiting_clear.map(|count| count.to_string()).unwrap_or_default();
        [&row.file, &row.findings.to_string(), &waiting, &row.why_kept()].map(|it| text(it))
    });
    let columns = [
        ("File", "text"),
        ("Findings", "number"),
        ("Clear, waiting", "number"),
        ("Kept on disk by", "text"),
    ];
    if report.journals.is_empty() {
        String::new()
    } else {
        table("Journal files with plaintext", columns, rows)
    }
}

fn shares(report: &Report) -> String {
    let shares = report.shares();
    let whole = shares.iter().map(|it| it.1).sum::<u64>() as f64;
    let rows = shares.into_iter().map(|(name, bytes, percent)| {
        let class = if name == "verified envelopes" { "sealed" } else { "other" };
        let width = 100.0 * bytes as f64 / whole;
        let bar = format!("<div><i class=\"{class}\" style=\"width:{width:.1}%\"></i></div>");
        [name.into(), bytes.to_string(), percent, bar]
    });
    let columns = [("Part", "text"), ("Bytes", "number"), ("Share", "number"), ("", "chart")];
    let packed = match report.shares.packed {
        0 => String::new(),
        bytes => format!(
            "<p class=\"note\">{bytes} bytes of archives and encoded text count as what they hold.</p>\n"
        ),
    };
    table("What the bytes are", columns, rows) + &packed
}

fn destinations(report: &Report) -> String {
    let total = |row: &DestinationRow| row.counts.sealed + row.counts.clear + row.counts.damaged;
    let largest = report.destinations.iter().map(total).max().unwrap_or(0).max(1) as f64;
    let rows = report.destinations.iter().map(|row| {
        let Counts { sealed, clear, damaged, .. } = row.counts;
        let parts = [
            ("sealed", sealed),
            (if row.rule.is_some() { "clear" } else { "other" }, clear),
            ("damaged", damaged),
        ];
        let bar = |(class, count)| {
            format!(
                "<i class=\"{class}\" style=\"width:{:.1}%\"></i>",
                100.0 * count as f64 / largest
            )
        };
        let bars: String = parts.into_iter().filter(|(_, count)| *count > 0).map(bar).collect();
        let name = text(&row.name) + if row.topic { " (topic)" } else { "" };
        let rule = text(row.rule.as_deref().unwrap_or("none"));
        [
            name,
            rule,
            sealed.to_string(),
            clear.to_string(),
            damaged.to_string(),
            row.backlog.map(|it| it.waiting.to_string()).unwrap_or_default(),
            format!("<div>{bars}</div>"),
        ]
    });
    let columns = [
        ("Destination", "text"),
        ("Rule", "text"),
        ("Sealed", "number"),
        ("Clear", "number"),
        ("Damaged", "number"),
        ("Still waiting", "word"),
        ("", "chart"),
    ];
    let legend = "<p class=\"note\"><i class=\"sealed\"></i>sealed<i class=\"clear\"></i>clear, under a rule\
        <i class=\"other\"></i>clear, under no rule<i class=\"damaged\"></i>damaged</p>\n";
    table("Messages by destination", columns, rows)
        + if report.destinations.is_empty() { "" } else { legend }
}

fn keys(report: &Report) -> String {
    let rows = report.keys.iter().map(|key| {
        let created =
            key.created.map(|time| time.strftime("%Y-%m-%d").to_string()).unwrap_or_default();
        let [rule, tenant] = [&key.rule, &key.tenant].map(|name| name.as_deref().unwrap_or(""));
        [
            &key.id,
            rule,
            tenant,
            key.state,
            &created,
            &key.counts.sealed.to_string(),
            &key.counts.verified.to_string(),
        ]
        .map(text)
    });
    let columns = [
        ("Key", "hash"),
        ("Rule", "text"),
        ("Tenant", "text"),
        ("State", "word"),
        ("Made", "word"),
        ("Envelopes", "number"),
        ("Verified", "number"),
    ];
    table("Keys", columns, rows)
}

fn files(report: &Report) -> String {
    let rows = report.files.iter().map(|file| {
        [&file.path.to_string_lossy(), file.format, &file.bytes.to_string(), &file.sha256].map(text)
    });
    table(
        "Files",
        [("File", "text"), ("Read as", "word"), ("Bytes", "number"), ("SHA-256", "hash")],
        rows,
    )
}

/// A section of cells that are markup already.
fn table<const N: usize>(
    title: &str,
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let row = |cells: [String; N]| {
        let cells = cells
            .iter()
            .zip(columns)
            .map(|(cell, (_, class))| format!("<td class=\"{class}\">{cell}"));
        format!("<tr>{}\n", cells.collect::<String>())
    };
    let rows: String = rows.map(row).collect();
    if rows.is_empty() {
        return format!("<h2>{title}</h2>\n<p>None.</p>\n");
    }
    let heading = |(name, class)| {
        format!("<th{}>{name}", if class == "number" { " class=\"number\"" } else { "" })
    };
    format!(
        "<h2>{title}</h2>\n<table>\n<thead><tr>{}</thead>\n{rows}</table>\n",
        columns.map(heading).concat()
    )
}

fn list(title: &str, items: &[String]) -> String {
    let items: String =
        items.iter().map(|item| format!("<li class=\"text\">{}\n", text(item))).collect();
    if items.is_empty() { items } else { format!("<h2>{title}</h2>\n<ul>\n{items}</ul>\n") }
}

fn text(plain: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(c)),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_default().to_string(),
        _ if c.is_control() => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    plain.chars().map(escape).collect()
}
