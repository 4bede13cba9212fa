//! A report for the terminal.

use super::summary::{Row, Summary, object_of, subject_of};
use crate::output::{self, BOLD, DIM, GREEN, RED, YELLOW, section, styled};
use anstyle::{AnsiColor, Style};
use trimtab_core::report::{Finding, Risk, RiskReason};
use trimtab_core::savings::Lever;
use trimtab_runtime::explain::printable;

const BAR_WIDTH: f64 = 32.0;
/// For each of [`Lever::ALL`]. They differ without colour too.
const BARS: [(Style, &str); 3] =
    [(AnsiColor::Blue.on_default(), "█"), (AnsiColor::Green.on_default(), "▓"), (AnsiColor::Magenta.on_default(), "░")];

/// Each part has at most `top` entries, unless that is 0.
pub fn render(summary: &Summary<'_>, top: usize) -> String {
    let (report, top) = (summary.report, if top == 0 { usize::MAX } else { top });
    let mut text = headline(summary);
    if !summary.rows.is_empty() {
        text += &section("Savings a month", &by_namespace(summary, top));
    }
    let findings = report.findings();
    if !findings.is_empty() {
        let mut steps = first(top, findings.iter().map(|it| finding(summary, it)));
        if findings.iter().any(|finding| finding.remedy.manifest.is_some()) {
            steps += &styled(DIM, "To try the new sizes on live pods first, apply what -o canaries prints.");
        }
        text += &section("How", &steps);
    }
    let risks =
        if report.risks.is_empty() { "None found.".to_owned() } else { first(top, report.risks.iter().map(risk)) };
    text + &section("Risks, worst first", &risks)
        + &output::unread(&report.unread)
        + "\n"
        + &styled(DIM, summary.method())
        + "\n"
}

fn headline(summary: &Summary<'_>) -> String {
    let total = summary.money.of(summary.report.per_month);
    if summary.report.per_month == 0.0 && summary.report.workloads == 0 {
        return styled(BOLD, "Found no workload to report on.") + "\n";
    }
    if summary.report.per_month == 0.0 {
        let found = if summary.report.unread.is_empty() {
            "Found nothing to save."
        } else {
            "Found nothing to save so far, but could not read everything: see the end."
        };
        return styled(BOLD, found) + " To try a schedule, pass --uptime.\n";
    }
    let width = total.chars().count();
    let parts = summary.parts().into_iter().map(|(amount, meaning)| {
        format!("  {} {meaning}\n", styled(BOLD, format_args!("{:>width$}", summary.money.of(amount))))
    });
    parts.fold(format!("{} {}\n", styled(GREEN.bold(), &total), styled(BOLD, summary.share())), |text, part| {
        text + &part
    })
}

fn by_namespace(summary: &Summary<'_>, top: usize) -> String {
    let (shown, hidden) = summary.rows.split_at(top.min(summary.rows.len()));
    let others = format!("({} others)", hidden.len());
    let sum = |name, rows: &[Row<'_>]| Row {
        name,
        levers: [0, 1, 2].map(|lever| rows.iter().map(|row| row.levers[lever]).sum()),
        is_weak: rows.iter().any(|row| row.is_weak),
    };
    let (others, total) = ((!hidden.is_empty()).then(|| sum(&*others, hidden)), sum("Total", &summary.rows));
    let rows: Vec<_> = shown.iter().chain(&others).collect();
    let names = rows.iter().map(|row| row.name.chars().count()).fold("NAMESPACE".len(), usize::max);
    let width = (summary.money.of(total.total()).chars().count() + 1).max("RIGHTSIZE".len()) + 2;
    let cells = |row: &Row<'_>| {
        let [sleep, rightsize, nodes] =
            row.levers.map(|it| if it > 0.0 { summary.money.of(it) } else { "-".to_owned() });
        let rightsize = format!("{}{rightsize}", if row.is_weak { "~" } else { "" });
        format!(
            "{:names$}{sleep:>width$}{rightsize:>width$}{nodes:>width$}{:>width$}",
            row.name,
            summary.money.of(row.total())
        )
    };

    let heads =
        Lever::ALL.map(|it| styled(BARS[it as usize].0, format_args!("{:>width$}", it.as_str().to_uppercase())));
    let largest = rows.iter().map(|row| row.total()).fold(0.0, f64::max);
    let mut lines = vec![format!("{:names$}{}{:>width$}", "NAMESPACE", heads.concat(), "TOTAL")];
    lines.extend(rows.iter().map(|row| format!("{}  {}", printable(&cells(row)), bar(row, largest))));
    lines.push(styled(BOLD, cells(&total)));
    lines.extend(
        total.is_weak.then(|| styled(DIM, "~ is weak: some of it rests on one reading. Pass --prometheus-url.")),
    );
    lines.join("\n")
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the value is from 0 to the bar's width")]
fn bar(row: &Row<'_>, largest: f64) -> String {
    let parts = row.levers.iter().zip(BARS).filter(|(amount, _)| **amount > 0.0);
    parts
        .map(|(amount, (style, block))| styled(style, block.repeat((amount / largest * BAR_WIDTH).ceil() as usize)))
        .collect()
}

fn finding(summary: &Summary<'_>, finding: &Finding) -> String {
    let width = summary.money.of(summary.report.per_month).chars().count().max(5);
    format!(
        "{}  {}  {}: {}\n{:width$}  {:9}  {}\n",
        styled(BOLD, format_args!("{:>width$}", summary.money.of(finding.per_month))),
        styled(BARS[finding.lever as usize].0, format_args!("{:9}", finding.lever.as_str())),
        styled(BOLD, subject_of(finding)),
        printable(&finding.message),
        "",
        "",
        styled(DIM, &finding.remedy.command),
    )
}

fn risk(risk: &Risk) -> String {
    let style = if risk.reason <= RiskReason::UnderTwoBudgets { RED } else { YELLOW };
    format!(
        "{}  {}: {}\n{:18}  {}\n",
        styled(style, format_args!("{:18}", format!("{:?}", risk.reason))),
        styled(BOLD, object_of(risk)),
        printable(&risk.message),
        "",
        styled(DIM, &risk.remedy.command),
    )
}

fn first(top: usize, entries: impl ExactSizeIterator<Item = String>) -> String {
    let hidden = entries.len().saturating_sub(top);
    entries.take(top).chain((hidden > 0).then(|| format!("and {hidden} more, which --top 0 shows\n"))).collect()
}
