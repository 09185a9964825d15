//! The suite's results, and the table that shows them.

use std::fmt;

use super::Layout;
use crate::{DType, Result, backend::DeviceDescription};

/// How a backend did. `Display` gives a table of family and layout against dtype, and then what
/// was wrong.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    /// The device that was tested.
    pub device: DeviceDescription,
    /// Every check, in the order in which they ran.
    pub checks: Vec<Check>,
}

/// One case in one layout.
#[derive(Clone, Debug)]
pub struct Check {
    /// The [name](crate::kernel::Family::name) of the kernel's family, or `memory`.
    pub family: &'static str,
    /// The dtype under test.
    pub dtype: DType,
    /// How the operands lay in memory.
    pub layout: Layout,
    /// What the case computes, and on which shapes.
    pub case: String,
    /// How it went.
    pub outcome: Outcome,
}

/// How a [`Check`] went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every element was within its bound.
    Passed,
    /// The backend declined to compile the kernel.
    Declined,
    /// The first element that differed, or the backend's error or panic.
    Wrong(String),
}

impl Outcome {
    pub(super) fn of(result: Result<()>) -> Self {
        result.map_or_else(|error| Self::Wrong(error.to_string()), |()| Self::Passed)
    }
}

impl Report {
    /// Whether nothing was wrong. Declined kernels are allowed.
    pub fn passed(&self) -> bool {
        self.wrong().next().is_none()
    }

    /// The checks that were wrong.
    pub fn wrong(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| matches!(check.outcome, Outcome::Wrong(_)))
    }

    /// The checks whose kernel was declined.
    pub fn declined(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.outcome == Outcome::Declined)
    }

    /// One word for each dtype, on the checks of `family` in `layout`, or in all layouts.
    fn row(&self, family: &str, layout: Option<Layout>) -> [&'static str; DType::ALL.len()] {
        let in_row = |check: &&Check| {
            check.family == family && layout.is_none_or(|layout| check.layout == layout)
        };
        DType::ALL.map(|dtype| {
            let cell = self.checks.iter().filter(in_row).filter(|check| check.dtype == dtype);
            let words = cell.map(|check| match check.outcome {
                Outcome::Passed => "passed",
                Outcome::Declined => "declined",
                Outcome::Wrong(_) => "WRONG",
            });
            let merged = words.reduce(|a, b| match (a, b) {
                ("WRONG", _) | (_, "WRONG") => "WRONG",
                _ if a == b => a,
                _ => "partly",
            });
            merged.unwrap_or("-")
        })
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |family: &str, layout: &str, cells: [&str; DType::ALL.len()]| {
            let cells = cells.map(|cell| format!("{cell:<9}")).concat();
            writeln!(f, "{family:<10}{layout:<17}{}", cells.trim_end())
        };
        line("family", "layout", DType::ALL.map(|dtype| dtype.as_str()))?;
        let mut families = Vec::new();
        for check in &self.checks {
            if !families.contains(&check.family) {
                families.push(check.family);
            }
        }
        for family in families {
            let overall = self.row(family, None);
            let rows = Layout::ALL.iter().map(|&layout| (layout, self.row(family, Some(layout))));
            let rows: Vec<_> =
                rows.filter(|(_, row)| row.iter().any(|&cell| cell != "-")).collect();
            let agrees = |(cell, overall): (&&str, &&str)| *cell == "-" || cell == overall;
            if rows.iter().all(|(_, row)| row.iter().zip(&overall).all(agrees)) {
                line(family, &format!("all {}", rows.len()), overall)?;
            } else {
                rows.into_iter().try_for_each(|(layout, row)| line(family, layout.name(), row))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LISTED: usize = 20;
        writeln!(f, "{}\n", self.device)?;
        self.write_table(f)?;
        let (declined, wrong) = (self.declined().count(), self.wrong().count());
        let passed = self.checks.len() - declined - wrong;
        write!(f, "\n{passed} passed, {declined} declined, {wrong} wrong")?;

        // One fault shows in many layouts, and the first is the simplest.
        let mut cases: Vec<_> = self.wrong().collect();
        cases.dedup_by_key(|check| (check.family, check.dtype, &check.case));
        cases.iter().take(LISTED).try_for_each(|check| write!(f, "\n{check}"))?;
        if cases.len() > LISTED {
            write!(f, "\nand {} more cases", cases.len() - LISTED)?;
        }
        Ok(())
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match &self.outcome {
            Outcome::Passed => "passed",
            Outcome::Declined => "declined",
            Outcome::Wrong(what) => what,
        };
        let Self { family, dtype, layout, case, .. } = self;
        write!(f, "{family}, {dtype}, {}: {case}: {outcome}", layout.name())
    }
}
