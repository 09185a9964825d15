//! Evaluation: from the values asked for to published results.
//!
//! No thread waits for another. Two that need the same node both compute it, and the first to
//! finish publishes.

mod check;
mod host;
mod launch;

use std::{borrow::Borrow, sync::Arc};

use fuel_core::{Error, Origin, Result, backend::HostData};

pub use check::Checking;

use crate::{
    Recorder, Runtime, Value,
    counters::Storage,
    faults::{Doubts, spread_doubts, spread_failures},
    node::{Op, State},
    program::{Bindings, Program, Want},
    record::budget,
};

/// The nodes that evaluating `values` stores.
pub(crate) fn roots(values: impl IntoIterator<Item: Borrow<Value>>) -> Vec<Value> {
    let bases = values.into_iter().map(|value| value.borrow().base().clone());
    bases.filter(|base| !matches!(base.op(), Op::Constant(_))).collect()
}

/// Work that may span devices. It is kept in a list, as a chain of transfers can be any length.
pub(crate) enum Job {
    Compute(Arc<Runtime>, Vec<Value>, Want),
    /// Moves a `Transfer` node's input, by now computed, to this runtime.
    Transfer(Arc<Runtime>, Value),
}

impl Runtime {
    /// Computes `values`, which belong to this runtime, as one plan. Of a view it computes the
    /// base, and of a constant nothing.
    pub fn eval(self: &Arc<Self>, values: impl IntoIterator<Item: Borrow<Value>>) -> Result<()> {
        let (mut checked, has_nans) = (Vec::new(), self.checking().has_nans());
        let mut keep = |value: &Value| checked.extend(has_nans.then(|| value.clone()));
        let bases = roots(values.into_iter().inspect(|value| keep(value.borrow())));
        if bases.iter().any(Value::is_pending) {
            self.compute(bases.clone(), Want::Root)?;
            budget::settle(self);
        }
        bases.iter().try_for_each(|base| match *base.state() {
            State::Failed(failure) => Err(Error::from(failure)),
            _ => Ok(()),
        })?;
        checked.iter().try_for_each(|value| self.check_result(value))
    }

    /// Computes `value` and returns its elements in row-major order. `T` is the type that stores
    /// its dtype, or `u8` for bytes.
    pub fn read<T: bytemuck::Pod>(
        self: &Arc<Self>,
        value: &Value,
        origin: Origin,
    ) -> Result<Vec<T>> {
        let recorder = Recorder::new(self, origin);
        let count =
            value.shape().elem_count() * value.dtype().size_in_bytes() / size_of::<T>().max(1);
        let mut elements = recorder.check(HostData::zeroed_vec::<T>(count).or_else(|_| {
            self.backend().release_idle_memory();
            HostData::zeroed_vec(count)
        }))?;
        if elements.is_empty() {
            return Ok(elements);
        }
        let (storage, byte_offset, doubts) = self.store(value, origin)?;
        let bytes = bytemuck::cast_slice_mut(&mut elements);
        recorder.check(self.download(&storage.read(), byte_offset, bytes))?;
        doubts.wait()?.map_or(Ok(elements), |failure| Err(failure.into()))
    }

    /// Computes `value`, and gives a buffer that has its elements in order from a byte offset on.
    pub(crate) fn store(
        self: &Arc<Self>,
        value: &Value,
        origin: Origin,
    ) -> Result<(Arc<Storage>, usize, Doubts)> {
        let (recorder, size) = (Recorder::new(self, origin), value.dtype().size_in_bytes());
        let is_in_order = value.view().is_contiguous()
            && value.base().dtype().size_in_bytes() == size
            && !matches!(value.op(), Op::Constant(_));
        let value = if is_in_order { value.clone() } else { recorder.copy(value)? };
        self.eval([&value])?;
        match &*value.base().state() {
            State::Ready(storage, doubts) => {
                Ok((storage.clone(), value.view().offset() * size, doubts.clone()))
            }
            _ => recorder.refuse(Error::msg("evaluation left the value pending")),
        }
    }

    /// Computes those of `pending` that something else refers to, unless that would free less
    /// than `min_pinned_bytes`. Returns whether it tried. Errors wait for a read.
    pub(crate) fn flush(self: &Arc<Self>, pending: Vec<Value>, min_pinned_bytes: usize) -> bool {
        if min_pinned_bytes > 0 {
            let (_, bindings) = Program::flatten(&pending, Want::No, self.fusing());
            let pinned = bindings.values.iter().filter(|bound| !bound.held);
            let bytes: usize = pinned.filter_map(|bound| Some(bound.storage.as_ref()?.bytes)).sum();
            if bytes < min_pinned_bytes && bindings.transfers.is_empty() {
                return false;
            }
        }
        if let Err(error) = self.compute(pending, Want::No) {
            tracing::debug!(%error, "a flush failed, and its nodes stay pending");
        }
        true
    }

    /// It takes `roots`, as a second list of them would make each look held.
    fn compute(self: &Arc<Self>, roots: Vec<Value>, want: Want) -> Result<()> {
        let mut jobs = Vec::new();
        self.attempt(roots, want, &mut jobs)?;
        while let Some(job) = jobs.pop() {
            match job {
                Job::Compute(runtime, roots, want) => runtime.attempt(roots, want, &mut jobs)?,
                Job::Transfer(runtime, value) => runtime.receive(&value)?,
            }
        }
        Ok(())
    }

    /// Computes `roots`, or adds to `jobs` another attempt and, on top, what must come before it.
    fn attempt(
        self: &Arc<Self>,
        mut roots: Vec<Value>,
        want: Want,
        jobs: &mut Vec<Job>,
    ) -> Result<()> {
        let (program, mut bindings) = Program::flatten(&roots, want, self.fusing());
        if bindings.failures.is_empty() && bindings.transfers.is_empty() {
            return self.run(&program, &mut bindings);
        }
        spread_failures(&program, &bindings, |index| index);
        roots.retain(Value::is_pending);
        self.defer(roots, want, &bindings.transfers, jobs);
        Ok(())
    }

    /// Adds to `jobs` the computing of `roots` and, on top, the `transfers` that they need.
    pub(crate) fn defer(
        self: &Arc<Self>,
        roots: Vec<Value>,
        want: Want,
        transfers: &[Value],
        jobs: &mut Vec<Job>,
    ) {
        jobs.push(Job::Compute(self.clone(), roots, want));
        for value in transfers {
            if let (Op::Transfer(from), Some(source)) = (value.op(), value.first_input()) {
                jobs.push(Job::Transfer(self.clone(), value.clone()));
                jobs.push(Job::Compute(from.clone(), vec![source.base().clone()], Want::Root));
            }
        }
    }

    fn run(&self, program: &Program, bindings: &mut Bindings) -> Result<()> {
        let Some(last) = bindings.values.last().map(|bound| bound.value.origin()) else {
            return Ok(());
        };
        if program.instrs.iter().all(|instr| instr.want == Want::No) {
            return Ok(());
        }
        let plan = self.plan(program).map_err(|error| last.blame(error))?;
        plan.repeats.iter().for_each(|&index| bindings.repeat(index));
        let submitted = match self.checking() {
            Checking::Off => self.backend().submit(&mut || {
                plan.tasks.iter().try_for_each(|task| self.run_task(task, bindings))
            }),
            _ => plan.tasks.iter().try_for_each(|task| self.run_checked(task, bindings)),
        };
        // A device that gathers its launches fails at the end, where no one op is at fault.
        submitted.map_err(|error| match error {
            Error::Op { .. } => error,
            other => last.blame(other),
        })?;
        if !bindings.failures.is_empty() {
            spread_failures(program, bindings, |index| plan.representatives[index]);
        }
        let doubts = spread_doubts(program, bindings, &plan.representatives);
        for &result in &plan.results {
            if let Some(storage) = &bindings.values[plan.representatives[result]].storage {
                let doubts = doubts.get(result).cloned().unwrap_or_default();
                bindings.values[result].value.publish(State::Ready(storage.clone(), doubts));
            }
        }
        // Readers go first, so each node is freed by its own binding and not by a reader's drop.
        while bindings.values.pop().is_some() {}
        Ok(())
    }

    fn receive(&self, value: &Value) -> Result<()> {
        let (Op::Transfer(from), Some(source)) = (value.op(), value.first_input()) else {
            return Ok(());
        };
        if let Some(failure) = source.base().failure()? {
            value.publish(State::Failed(failure));
            return Ok(());
        }
        let (origin, dtype) = (value.origin(), value.dtype());
        let (stored, start, _) = from.store(&source, origin)?;
        let bytes = start..start + value.shape().elem_count() * dtype.size_in_bytes();
        let copy = self.copy_from(from, &stored.read(), bytes, dtype);
        let storage = copy.map_err(|error| origin.blame(error))?;
        value.publish(State::Ready(Arc::new(storage), Doubts::default()));
        Ok(())
    }
}
