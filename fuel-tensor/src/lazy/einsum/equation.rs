//! The text of an `einsum`, as a label for each axis.

use fuel_core::{Error, Result};

use crate::Tensor;

/// A letter's code or, for an axis under `...`, its distance from the last of those.
pub(super) type Label = u8;

const ELLIPSIS: &str = "...";

pub(super) struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
}

impl Equation {
    pub fn parse(text: &str, operands: &[&Tensor]) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let (inputs, output) = text.split_once("->").map_or((&*text, None), |(a, b)| (a, Some(b)));
        let (terms, count) = (inputs.split(',').count(), operands.len());
        if terms != count {
            return Err(Error::Argument(format!("{text:?} has {terms} operands, got {count}")));
        }
        let label = |(term, operand): (&str, &&Tensor)| {
            let named = term.replacen(ELLIPSIS, "", 1).len();
            let labels = labels(term, operand.rank().saturating_sub(named))?;
            if labels.len() != operand.rank() {
                return Err(Error::Shape(format!("{term:?} does not fit {}", operand.shape())));
            }
            Ok(labels)
        };
        let inputs = inputs.split(',').zip(operands).map(label).collect::<Result<Vec<_>>>()?;
        let all = inputs.concat();
        let unnamed = all.iter().filter(|label| !label.is_ascii_alphabetic()).max();
        let unnamed = unnamed.map_or(0, |&first| usize::from(first) + 1);
        let output = match output {
            Some(term) => labels(term, unnamed)?,
            None => {
                let once = (b'A'..=b'z').filter(|&letter| occurrences(letter, &all) == 1);
                labels(ELLIPSIS, unnamed)?.into_iter().chain(once).collect()
            }
        };
        match output.iter().find(|&&it| !all.contains(&it) || occurrences(it, &output) > 1) {
            Some(&label) => Err(Error::Argument(format!(
                "the output's {} is repeated, or is in no operand",
                describe(label)
            ))),
            None => Ok(Self { inputs, output }),
        }
    }
}

pub(super) fn describe(label: Label) -> String {
    match label.is_ascii_alphabetic() {
        true => format!("{:?}", char::from(label)),
        false => format!("axis -{} of {ELLIPSIS:?}", label + 1),
    }
}

fn occurrences(label: Label, among: &[Label]) -> usize {
    among.iter().filter(|&&other| other == label).count()
}

/// The labels of a term whose ellipsis, if it has one, stands for `unnamed` axes.
fn labels(term: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, after, unnamed) =
        term.split_once(ELLIPSIS).map_or((term, "", 0), |(before, after)| (before, after, unnamed));
    if !before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic()) {
        return Err(Error::Argument(format!("{term:?} is not letters and at most one ellipsis")));
    }
    Ok(before.bytes().chain((0..unnamed as Label).rev()).chain(after.bytes()).collect())
}
