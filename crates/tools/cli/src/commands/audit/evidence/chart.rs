//! Reads as a chart: a row for each user and a bar for each day, so that a user who read three
//! messages shows as clearly as one who read millions.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;

use super::html::{self, number, text};
use super::reads::{Count, Reads};

const MAX_DAYS: i32 = 366;
/// A short trail is drawn in this many places, so that a day is not a slab.
const MIN_DAYS: usize = 7;

pub fn html(reads: &Reads) -> String {
    let Some((first, last)) = reads.days.filter(|_| !reads.users.is_empty()) else {
        return "<p>The trail holds no read.</p>\n".into();
    };
    let start = first.max(last.saturating_sub((MAX_DAYS - 1).days()));
    let days: Vec<_> = start.series(1.day()).take_while(|day| *day <= last).collect();
    let places = days.len().max(MIN_DAYS);
    let sum = |days: &BTreeMap<Date, Count>, part: fn(&Count) -> u64| {
        days.values().map(part).fold(0, u64::saturating_add)
    };
    let mut users: Vec<_> = reads.users.iter().collect();
    users.sort_by_cached_key(|(_, counts)| std::cmp::Reverse(sum(counts, |it| it.reads)));
    let rows = users.into_iter().map(|(user, counts)| {
        let most = counts.values().map(|it| it.reads).max().unwrap_or(0);
        [
            if user.is_empty() { "<em>anonymous</em>".into() } else { text(user) },
            bars(counts, &days, places, most),
            number(most),
            number(sum(counts, |it| it.reads)),
            number(sum(counts, |it| it.refused)),
        ]
    });
    let headings = ["User", &axis(&days, places), "#Most in a day", "#Reads", "#Refused"];
    let cut = if start > first { " Earlier days are in the totals only." } else { "" };
    format!(
        "<p class=\"note\">{start} to {last}, in UTC. Each row has its own scale.{cut}\
         <i class=\"read\"></i>reads<i class=\"refused\"></i>a day with refusals</p>\n\
         <div class=\"chart\">{}</div>",
        html::table(headings, rows, html::ROWS, "reads.json")
    )
}

fn bars(counts: &BTreeMap<Date, Count>, days: &[Date], places: usize, most: u64) -> String {
    let bars = days.iter().enumerate().filter_map(|(place, day)| {
        let Count { reads, refused } = *counts.get(day)?;
        let height = if reads == 0 { 0.0 } else { (28.0 * reads as f64 / most as f64).max(1.5) };
        let mark = format!("<rect class=\"refused\" x=\"{place}.1\" y=\"31\" width=\".8\" height=\"4\"/>");
        Some(format!(
            "<g><title>{day}: {} read, {} refused</title>\
             <rect class=\"read\" x=\"{place}.1\" y=\"{:.1}\" width=\".8\" height=\"{height:.1}\"/>{}</g>",
            number(reads),
            number(refused),
            29.0 - height,
            if refused > 0 { &mark } else { "" },
        ))
    });
    format!(
        "<svg viewBox=\"0 0 {places} 35\" preserveAspectRatio=\"none\" role=\"img\" \
         aria-label=\"Reads by day\">{}</svg>",
        bars.collect::<String>()
    )
}

fn axis(days: &[Date], places: usize) -> String {
    let labels = days.iter().enumerate().step_by(places.div_ceil(MIN_DAYS)).map(|(place, day)| {
        let middle = 100.0 * (place as f64 + 0.5) / places as f64;
        format!("<span style=\"left:{middle:.2}%\">{}</span>", day.strftime("%-d %b"))
    });
    format!("<div class=\"axis\">{}</div>", labels.collect::<String>())
}
