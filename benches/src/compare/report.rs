//! Prints the results as Markdown.

use std::io::{self, Write};

use fuel_benches::{
    figures::{duration, geometric_mean, median},
    rows::Row,
};

use crate::{
    Args,
    contest::{Contestant, Outcome},
    limits::Limits,
};

/// One row's results. Fuel is the first contestant.
pub struct Line {
    pub row: Row,
    pub outcomes: Vec<Outcome>,
    /// The seconds that the hardware needs, and which of its limits sets them.
    pub least_time: Option<(f64, &'static str)>,
}

impl Line {
    pub fn median(&self, contestant: usize) -> Option<f64> {
        median(&self.outcomes[contestant].as_ref().ok()?.samples)
    }

    /// The peer with the least figure.
    fn best_peer(&self) -> Option<usize> {
        let peers = (1..self.outcomes.len()).filter_map(|peer| Some((self.median(peer)?, peer)));
        peers.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, peer)| peer)
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.median(self.best_peer()?)? / self.median(0)?)
    }

    fn cells(&self, args: &Args) -> Vec<String> {
        let (show, dash) = (if args.memory { mebibytes } else { duration }, || "–".to_owned());
        let cell = |(index, outcome): (usize, &Outcome)| match self.median(index) {
            Some(figure) => show(figure),
            None if outcome.is_ok() => dash(),
            None => "failed".to_owned(),
        };
        let mut cells: Vec<_> = self.outcomes.iter().enumerate().map(cell).collect();
        cells.push(self.ratio().map_or_else(dash, |ratio| format!("{ratio:.2}×")));
        if !args.memory {
            let share = |((least, name), time)| format!("{:.0}% {name}", least / time * 100f64);
            cells.push(self.least_time.zip(self.median(0)).map_or_else(dash, share));
            cells.extend([Some(0), self.best_peer()].map(|contestant| {
                let error = contestant.and_then(|at| self.outcomes[at].as_ref().ok()?.error);
                error.map_or_else(dash, |error| format!("{error:.1e}"))
            }));
        }
        cells
    }
}

/// Writes the table, how it was measured, and each failure.
pub fn write(
    out: &mut impl Write,
    contestants: &[Contestant],
    lines: &[Line],
    (threads, limits): (usize, Option<&Limits>),
    args: &Args,
) -> io::Result<()> {
    let titles: Vec<&str> = contestants.iter().map(|contestant| contestant.peer.title()).collect();
    let (figure, more): (_, &[_]) = match args.memory {
        true => ("Growth of the peak resident memory", &["leanest peer / Fuel"]),
        false => (
            "Median time of a call",
            &["fastest peer / Fuel", "share of limit", "Fuel's error", "that peer's"],
        ),
    };
    writeln!(out, "| workload | {} | {} |", titles.join(" | "), more.join(" | "))?;
    writeln!(out, "|---|{}", "---:|".repeat(titles.len() + more.len()))?;
    for line in lines {
        writeln!(out, "| `{}` | {} |", line.row, line.cells(args).join(" | "))?;
    }

    let versions: Vec<String> = contestants
        .iter()
        .filter_map(|c| Some(format!("{} {}", c.peer.title(), c.version.as_ref()?)))
        .collect();
    let Args { device, rounds, turn_ms, .. } = args;
    writeln!(
        out,
        "\n{figure} on {device}; threads: {threads}, rounds: {rounds}, {turn_ms} ms a turn. {}.",
        versions.join(", ")
    )?;
    let models = lines.iter().filter(|line| line.row.workload.is_model());
    if let Some(mean) = geometric_mean(models.filter_map(Line::ratio)) {
        writeln!(out, "Geometric mean over the model rows: {mean:.2}×.")?;
    }
    if let Some(limits) = limits {
        let (flops, bytes) =
            (2. * limits.multiply_adds_per_second, limits.bytes_per_second(1 << 28));
        writeln!(
            out,
            "Limits: {:.0} GFLOP/s, and {:.0} GB/s from memory.",
            flops / 1e9,
            bytes / 1e9
        )?;
    }

    for Line { row, outcomes, .. } in lines {
        for (title, outcome) in titles.iter().zip(outcomes) {
            if let Err(error) = outcome {
                let reason = format!("{error:#}").replace('\n', " ");
                writeln!(out, "\n**{title} failed** at `{row}`: {reason}")?;
            }
        }
    }
    Ok(())
}

fn mebibytes(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / f64::from(1 << 20))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use clap::Parser;

    use super::*;
    use crate::contest::Figures;

    fn timed(samples: &[f64], error: f64) -> Outcome {
        Ok(Figures { samples: samples.to_vec(), error: Some(error) })
    }

    fn cells(outcomes: Vec<Outcome>) -> String {
        let line = Line { row: Row::all().remove(0), outcomes, least_time: Some((1e-3, "B/s")) };
        line.cells(&Args::parse_from(["compare"])).join(" | ")
    }

    #[test]
    fn cells_hold_medians_and_set_the_fastest_peer_beside_fuel() {
        let (fuel, slow) = (timed(&[9., 2e-3, 1e-3], 1e-7), timed(&[0.02, 0.04], 2e-7));
        assert_eq!(
            cells(vec![fuel, slow, Err(anyhow!("")), timed(&[5e-4], 3e-7)]),
            "2.00 ms | 30.0 ms | failed | 500 µs | 0.25× | 50% B/s | 1.0e-7 | 3.0e-7"
        );
    }

    #[test]
    fn peers_keep_their_times_when_fuel_fails() {
        assert_eq!(
            cells(vec![Err(anyhow!("")), timed(&[1.5], 0.), Ok(Figures::default())]),
            "failed | 1.50 s | – | – | – | – | 0.0e0"
        );
    }
}
