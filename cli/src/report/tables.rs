//! The report as text.

use super::summary::{Pair, Summary};
use indicatif::{BinaryBytes, HumanCount};
use std::io::{self, Write};

/// Writes a table's first `top` rows under its heading, unless it has none. No text of the job's can move the cursor.
fn table(
    out: &mut dyn Write,
    heading: String,
    rows: impl ExactSizeIterator<Item = String>,
    (top, rest): (usize, &str),
) -> io::Result<()> {
    let count = rows.len();
    if count > 0 {
        writeln!(out, "\n{heading}")?;
    }
    for row in rows.take(top) {
        writeln!(out, "{}", row.replace(char::is_control, " ").trim_end())?;
    }
    if count > top {
        writeln!(out, "{:>7} and {} {rest}", "", count - top)?;
    }
    Ok(())
}

fn amounts(count: u64, bytes: u64) -> String {
    format!("{:>15} {:>12}", HumanCount(count).to_string(), BinaryBytes(bytes).to_string())
}

fn pair_heading(kind: &str, count: &str) -> String {
    format!("{:>7} {:>7}  {kind:10} {count:>15} {:>12}", "from", "to", "payload")
}

fn pair_row(Pair { from, to, job, transport, messages, bytes }: &Pair) -> String {
    let job = job.as_ref().map(|job| format!("  to the job {job}")).unwrap_or_default();
    format!("{from:>7} {to:>7}  {transport:10} {}{job}", amounts(*messages, *bytes))
}

fn write_time(out: &mut dyn Write, summary: &Summary, top: usize) -> io::Result<()> {
    let heading = format!(
        "{:>7} {:>10} {:>10} {:>10} {:>11} {:>10}  mostly for",
        "rank", "caused (s)", "waited (s)", "messages", "collectives", "windows"
    );
    let rows = summary.worst_times().into_iter().map(|time| {
        let mostly =
            time.waited_for.first().map(|waited| format!("rank {}", waited.rank)).unwrap_or_default();
        format!(
            "{:>7} {:10.3} {:10.3} {:10.3} {:11.3} {:10.3}  {mostly}",
            time.rank, time.caused_s, time.waited_s, time.messages_s, time.collectives_s, time.windows_s
        )
    });
    table(out, heading, rows, (top, "more ranks"))
}

fn write_messages(out: &mut dyn Write, summary: &Summary, top: usize) -> io::Result<()> {
    let heading = || pair_heading("transport", "messages");
    table(out, heading(), summary.pairs.iter().map(pair_row), (top, "lighter pairs"))?;
    for total in &summary.transports {
        let rails =
            total.bytes_by_rail.iter().map(|(rail, &bytes)| format!("  {rail} {}", BinaryBytes(bytes)));
        let rails: String = rails.filter(|_| total.bytes_by_rail.len() > 1).collect();
        let row = format!(
            "{:>7} {:>7}  {:10} {}{rails}",
            "all",
            "all",
            total.transport,
            amounts(total.messages, total.bytes)
        );
        writeln!(out, "{}", row.replace(char::is_control, " "))?;
    }
    table(out, heading(), summary.pairs_with_other_jobs.iter().map(pair_row), (top, "lighter pairs"))
}

pub fn write(out: &mut dyn Write, summary: &Summary, top: usize) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        summary
            .conclusion
            .as_deref()
            .unwrap_or("these files have no waiting times, since an older release of Weftline wrote them")
    )?;
    write_time(out, summary, top)?;
    write_messages(out, summary, top)?;

    let heading =
        format!("{:>27} {:>15} {:>12} {:>10}", "collective, over all ranks", "calls", "payload", "time (s)");
    let rows = summary.collectives.iter().map(|total| {
        format!("{:>27} {} {:10.3}", total.name, amounts(total.calls, total.bytes), total.seconds)
    });
    table(out, heading, rows, (usize::MAX, ""))?;

    let rows = summary.windows.iter().map(|pair| {
        format!("{:>7} {:>7}  {:10} {}", pair.from, pair.to, pair.kind, amounts(pair.operations, pair.bytes))
    });
    table(out, pair_heading("on windows", "operations"), rows, (top, "lighter pairs"))?;

    let rows = summary.failovers.iter().map(|change| {
        let what = change.cause.as_ref().map_or("is back".into(), |cause| format!("failed: {cause}"));
        format!("{:>7} {:>7}  {:10.3}  {} {what}", change.from, change.to, change.at_s, change.path)
    });
    table(out, format!("{:>7} {:>7}  {:>10}  path", "from", "to", "at (s)"), rows, (top, "later changes"))?;

    for spawned in &summary.spawned {
        write!(out, "\nthe spawned job {}: ", spawned.job.escape_debug())?;
        write(out, spawned, top)?;
    }
    Ok(())
}
