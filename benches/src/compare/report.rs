//! Prints the results as Markdown.

use std::io::{self, Write};

use fuel_benches::rows::Row;

use crate::Args;
use crate::contest::{Contestant, Outcome};

/// Writes the table, how it was measured, and each failure. Fuel is the first contestant.
pub fn write(
    out: &mut impl Write,
    contestants: &[Contestant],
    results: &[(Row, Vec<Outcome>)],
    threads: usize,
    args: &Args,
) -> io::Result<()> {
    let titles: Vec<&str> = contestants.iter().map(|contestant| contestant.peer.title()).collect();
    let (best, show, figure): (_, fn(f64) -> String, _) = match args.memory {
        true => ("smallest", mebibytes, "Growth of the peak resident memory"),
        false => ("fastest", duration, "Median time of a call"),
    };
    writeln!(out, "| workload | {} | {best} peer / Fuel |", titles.join(" | "))?;
    writeln!(out, "|---|{}", "---:|".repeat(titles.len() + 1))?;
    for (row, outcomes) in results {
        writeln!(out, "| `{row}` | {} |", cells(outcomes, show).join(" | "))?;
    }

    let versions: Vec<String> = contestants
        .iter()
        .filter_map(|c| Some(format!("{} {}", c.peer.title(), c.version.as_ref()?)))
        .collect();
    writeln!(
        out,
        "\n{figure}, and in brackets that over Fuel's: above 1, Fuel is ahead. \
         F32 on {}, threads: {threads}, rounds: {}, {} ms a turn. `bert` is {}. {}.",
        args.device,
        args.rounds,
        args.turn_ms,
        args.model,
        versions.join(", ")
    )?;

    for (row, outcomes) in results {
        for (title, outcome) in titles.iter().zip(outcomes) {
            if let Err(error) = outcome {
                let reason = format!("{error:#}").replace('\n', " ");
                writeln!(out, "\n**{title} failed** at `{row}`: {reason}")?;
            }
        }
    }
    Ok(())
}

fn cells(outcomes: &[Outcome], show: fn(f64) -> String) -> Vec<String> {
    let median =
        |outcome: &Outcome| outcome.as_deref().ok().filter(|all| !all.is_empty()).map(median);
    let medians: Vec<Option<f64>> = outcomes.iter().map(median).collect();
    let (fuel, peers) = (medians[0], &medians[1..]);

    let cell = |(index, outcome): (usize, &Outcome)| match (medians[index], fuel) {
        (Some(peer), Some(fuel)) if index > 0 => format!("{} ({:.2}×)", show(peer), peer / fuel),
        (Some(own), _) => show(own),
        (None, _) => if outcome.is_ok() { "n/a" } else { "failed" }.to_owned(),
    };
    let mut cells: Vec<_> = outcomes.iter().enumerate().map(cell).collect();
    cells.push(match (peers.iter().flatten().copied().reduce(f64::min), fuel) {
        (Some(fastest), Some(fuel)) => format!("{:.2}×", fastest / fuel),
        _ => "–".to_owned(),
    });
    cells
}

fn median(times: &[f64]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn mebibytes(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / f64::from(1 << 20))
}

/// To three figures.
fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    let decimals = usize::from(value < 100.) + usize::from(value < 10.);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn cells_hold_medians_and_their_ratios_to_fuel() {
        let outcomes =
            [Ok(vec![9., 2e-3, 1e-3]), Ok(vec![0.02, 0.04]), Err(anyhow!("")), Ok(vec![5e-4])];
        assert_eq!(
            cells(&outcomes, duration),
            ["2.00 ms", "30.0 ms (15.00×)", "failed", "500 µs (0.25×)", "0.25×"]
        );
    }

    #[test]
    fn peers_keep_their_times_when_fuel_fails() {
        assert_eq!(
            cells(&[Err(anyhow!("")), Ok(vec![1.5]), Ok(vec![])], duration),
            ["failed", "1.50 s", "n/a", "–"]
        );
    }
}
