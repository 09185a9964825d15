//! Learning rates that change over a run.

use std::f64::consts::PI;

/// A learning rate for each step: a linear rise to a peak, and then a decay. It has no state, so a
/// resumed run needs only its step.
///
/// ```
/// # use fuel_tensor::nn::optim::{Decay, Schedule};
/// let schedule = Schedule { peak: 1., warmup: 4, decay: Decay::Cosine { steps: 96, floor: 0. } };
/// assert_eq!([0, 3, 4, 52, 100].map(|step| schedule.at(step)), [0.25, 1., 1., 0.5, 0.]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    /// The highest rate.
    pub peak: f64,
    /// The steps of the rise, of which the last has the peak rate. It may be 0.
    pub warmup: u64,
    /// What follows. It counts its steps from the end of the rise.
    pub decay: Decay,
}

/// How a rate falls from its peak.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decay {
    /// It does not.
    Constant,
    /// In a straight line, and then stays.
    Linear {
        /// How long it falls.
        steps: u64,
        /// The rate that it ends at.
        floor: f64,
    },
    /// Along half a cosine wave, and then stays.
    Cosine {
        /// How long it falls.
        steps: u64,
        /// The rate that it ends at.
        floor: f64,
    },
    /// By a factor at intervals. With an interval of 1 this is exponential decay.
    Step {
        /// The interval; 0 counts as 1.
        every: u64,
        /// The factor.
        factor: f64,
    },
    /// As one over the root of the steps taken, those of the rise included.
    InverseSqrt,
}

impl Schedule {
    /// The rate for `step`, counted from 0.
    pub fn at(&self, step: u64) -> f64 {
        let (peak, number) = (self.peak, step as f64 + 1.);
        let Some(since) = step.checked_sub(self.warmup) else {
            return peak * number / self.warmup as f64;
        };
        let progress = |steps: u64| if since < steps { since as f64 / steps as f64 } else { 1. };
        match self.decay {
            Decay::Constant => peak,
            Decay::Linear { steps, floor } => floor + (peak - floor) * (1. - progress(steps)),
            Decay::Cosine { steps, floor } => {
                floor + (peak - floor) * (1. + (PI * progress(steps)).cos()) / 2.
            }
            Decay::Step { every, factor } => peak * factor.powf((since / every.max(1)) as f64),
            Decay::InverseSqrt => peak * (self.warmup.max(1) as f64 / number).sqrt(),
        }
    }
}
