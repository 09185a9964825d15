//! A fault sticks to the node that met it and to all that depend on that node, until one is read.

use std::sync::Arc;

use fuel_core::{Error, Fault, Origin, Requirement, Result, backend::FaultFlag};

use crate::{
    Value,
    node::{MapOp, Op, State},
    program::{Arg, Bindings, Code, Program},
};

/// How many unsettled flags an input may bring before evaluation waits for them. A loop that never
/// reads would otherwise gather them as fast as it gets ahead of the device.
const MAX_DOUBTS: usize = 64;

/// A fault, and the op that met it.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    origin: Origin,
    fault: Fault,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.origin.blame(failure.fault.into())
    }
}

/// An op that can fault.
#[derive(Clone, Copy)]
pub(crate) struct Suspect {
    origin: Origin,
    /// What its kernel's fault stands for, if it is a check of a requirement.
    requirement: Option<Requirement>,
}

impl Suspect {
    pub fn of(value: &Value) -> Self {
        let requirement = match *value.op() {
            Op::Map(MapOp::Require(requirement)) => Some(requirement),
            _ => None,
        };
        Self { origin: value.origin(), requirement }
    }

    pub fn failure(self, fault: Fault) -> Failure {
        Failure { origin: self.origin, fault: self.requirement.map_or(fault, Fault::Unmet) }
    }
}

type Doubt = (Suspect, Arc<dyn FaultFlag>);

/// The flags of the kernels that a stored value came from and that may have faulted, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Doubts(Option<Arc<[Doubt]>>);

impl Doubts {
    pub fn new(suspect: Suspect, flag: Arc<dyn FaultFlag>) -> Self {
        Self(Some(Arc::new([(suspect, flag)])))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Waits for the kernels, and gives the first failure among them.
    pub fn wait(&self) -> Result<Option<Failure>> {
        for (suspect, flag) in self.all() {
            if let Some(fault) = flag.wait().map_err(|error| suspect.origin.blame(error))? {
                return Ok(Some(suspect.failure(fault)));
            }
        }
        Ok(None)
    }

    fn all(&self) -> &[Doubt] {
        self.0.as_deref().unwrap_or_default()
    }

    fn of(doubts: Vec<Doubt>) -> Self {
        Self((!doubts.is_empty()).then(|| doubts.into()))
    }

    /// Those that are still open, up to the first that is known to have failed.
    fn pruned(&self) -> Self {
        let mut open = Vec::new();
        for (index, doubt) in self.all().iter().enumerate() {
            let settled = index + MAX_DOUBTS < self.all().len() || doubt.1.is_settled();
            if settled && matches!(doubt.1.wait(), Ok(None)) {
                continue;
            }
            open.push(doubt.clone());
            if settled {
                break;
            }
        }
        Self::of(open)
    }

    fn union(self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (None, _) => other.clone(),
            (Some(own), Some(others)) if !Arc::ptr_eq(own, others) => {
                let is_new =
                    |doubt: &&Doubt| !own.iter().any(|known| Arc::ptr_eq(&known.1, &doubt.1));
                Self::of(own.iter().chain(others.iter().filter(is_new)).cloned().collect())
            }
            _ => self,
        }
    }
}

impl Value {
    /// The failure that has spoiled this node, which is not pending. It may wait for the device.
    pub(crate) fn failure(&self) -> Result<Option<Failure>> {
        let doubts = match &*self.state() {
            State::Failed(failure) => return Ok(Some(*failure)),
            State::Ready(_, doubts) => doubts.clone(),
            State::Pending(_) => Doubts::default(),
        };
        doubts.wait()
    }
}

fn inputs(program: &Program, index: usize) -> impl Iterator<Item = usize> {
    program.args(index).iter().filter_map(|arg| match *arg {
        Arg::Instr(input) => Some(input as usize),
        Arg::Scalar(..) => None,
    })
}

/// Fails the nodes that depend on the bindings' failures, or duplicate one that does.
pub(crate) fn spread_failures(
    program: &Program,
    bindings: &Bindings,
    representative: impl Fn(usize) -> usize,
) {
    let mut failures: Vec<Option<Failure>> = vec![None; program.instrs.len()];
    bindings.failures.iter().for_each(|&(index, failure)| failures[index] = Some(failure));
    for (index, instr) in program.instrs.iter().enumerate() {
        let inherited = inputs(program, index).find_map(|input| failures[input]);
        failures[index] = inherited.or(failures[representative(index)]);
        if let Some(failure) = failures[index]
            && !matches!(instr.code, Code::View { .. } | Code::Place)
        {
            bindings.values[index].value.publish(State::Failed(failure));
        }
    }
}

/// The doubts about each instruction, or no list if there are none at all.
pub(crate) fn spread_doubts(
    program: &Program,
    bindings: &Bindings,
    representatives: &[usize],
) -> Vec<Doubts> {
    if bindings.doubts.is_empty() {
        return Vec::new();
    }
    let mut doubts = vec![Doubts::default(); program.instrs.len()];
    bindings.doubts.iter().for_each(|(index, own)| doubts[*index] = own.pruned());
    for index in 0..doubts.len() {
        let sources = inputs(program, index).chain([representatives[index]]);
        doubts[index] = sources.fold(Doubts::default(), |all, source| all.union(&doubts[source]));
    }
    doubts
}
