//! Sends matmuls to cuBLASLt. Whatever it cannot take is left to the generated kernel.

mod layout;
mod split;

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use fuel_core::{
    DType, Error, Result, View,
    kernel::{Launch, MatmulDims, Operand},
};
use rustc_hash::FxHashMap;

use crate::{
    api::{
        blas::{Addresses, Library, Plan, Problem},
        context::CudaStream,
        is_out_of_memory,
    },
    lock,
    queue::{Command, Memory, Queue},
};
use layout::Placed;
pub(crate) use split::Split;

const MOST_PLANS: usize = 4096;
/// Without tensor cores, the library gains on a product of this few rows or columns only if it has
/// so many times the usual work.
const THIN_SIDE: usize = 32;
const THIN_HANDICAP: usize = 512;

/// cuBLASLt's plan for one problem.
pub(crate) struct Product {
    /// Tells it from every other.
    pub serial: u64,
    library: Arc<Library>,
    plan: Mutex<Plan>,
    is_bad: AtomicBool,
}

impl Product {
    pub fn issue(&self, addresses: &Addresses, stream: &CudaStream) -> Result<()> {
        self.library.multiply(&mut lock(&self.plan), addresses, stream)
    }

    /// Leaves its problem to the generated kernel from now on, unless `error` may pass.
    pub fn failed_with(&self, error: &Error) {
        self.is_bad.fetch_or(!is_out_of_memory(error), Relaxed);
    }
}

/// What is left of a launch that cuBLASLt has taken.
pub(crate) enum Taken<'s> {
    Whole,
    /// The split's map must still run on this result.
    Head(&'s Split, Memory),
}

pub(crate) struct Blas {
    least_work: usize,
    /// Opened by the first product that is large enough, as loading it takes a while.
    library: OnceLock<Option<Arc<Library>>>,
    /// `None` where it has no algorithm.
    products: Mutex<FxHashMap<Problem, Option<Arc<Product>>>>,
    pub plans: AtomicU64,
    pub calls: AtomicU64,
}

impl Blas {
    pub fn new(least_work: Option<usize>) -> Self {
        let library = if least_work.is_some() { OnceLock::new() } else { None.into() };
        let (products, plans, calls) = Default::default();
        Self { least_work: least_work.unwrap_or(usize::MAX), library, products, plans, calls }
    }

    /// The sizes of the launch's product, if it is one to offer to cuBLASLt.
    pub fn worthwhile<B>(&self, launch: &Launch<'_, B>) -> Option<MatmulDims> {
        launch.matmul_dims().filter(|dims| {
            let (side, work) = (dims.m.min(dims.n), dims.count().saturating_mul(dims.k));
            let is_thin = side <= THIN_SIDE && !launch.inputs[0].dtype.is_half();
            // A matrix times a vector is bound by memory, and needs no library.
            side > 1 && work / if is_thin { THIN_HANDICAP } else { 1 } >= self.least_work
        })
    }

    /// Pushes the launch's product to `queue`, if cuBLASLt takes it under one of `splits`.
    pub fn take<'s>(
        &self,
        queue: &Queue,
        splits: &'s [Split],
        launch: &Launch<'_, Memory>,
        allows_tf32: bool,
    ) -> Result<Option<Taken<'s>>> {
        let Some(dims) = self.worthwhile(launch) else { return Ok(None) };
        let input = |index: usize| {
            let Operand { view, dtype, buffer, .. } = &launch.inputs[index];
            Placed(view, *dtype, buffer.address())
        };
        let fits = |split: &&Split| split.bias.is_none_or(|bias| input(bias).is_bias(dims));
        let Some(split) = splits.iter().find(fits) else { return Ok(None) };
        let Some(library) = self.library(queue) else { return Ok(None) };
        let (left, right, bias) = (input(0), input(1), split.bias.map(input));

        let stacked = layout::stacked(dims, right.0);
        let stacked = stacked.as_ref().map(|(dims, view)| (*dims, Placed(view, right.1, right.2)));
        let push = |result: &Memory, view: &View| -> Result<bool> {
            let d = Placed(view, split.dtype, result.address());
            let problem = |(MatmulDims { batch, m, n, k }, right): (_, Placed<'_>)| {
                Some(Problem {
                    a: right.matrix([batch, k, n])?,
                    b: left.matrix([batch, m, k])?,
                    d: d.matrix([batch, m, n]).filter(|matrix| !matrix.transposed)?,
                    batch,
                    has_bias: bias.is_some(),
                    allows_tf32: allows_tf32 && left.1 == DType::F32,
                })
            };
            let problem = stacked.and_then(problem).or_else(|| problem((dims, right)));
            let Some(product) = problem.and_then(|it| self.product(queue, library, it)) else {
                return Ok(false);
            };
            let (a, b, bias) = (right.address(), left.address(), bias.map(Placed::address));
            let command = Command::Product(product, Addresses { a, b, d: d.address(), bias });
            queue
                .push([command], launch.inputs.iter().map(|input| input.buffer).chain([result]))?;
            self.calls.fetch_add(1, Relaxed);
            Ok(true)
        };

        let output = &launch.outputs[0];
        if split.is_whole && push(output.buffer, &output.view)? {
            return Ok(Some(Taken::Whole));
        }
        let result = queue.allocate(launch.count * split.dtype.size_in_bytes())?;
        let pushed = push(&result, &View::contiguous(&[launch.count]))?;
        Ok(pushed.then_some(Taken::Head(split, result)))
    }

    fn library(&self, queue: &Queue) -> Option<&Arc<Library>> {
        if self.library.get().is_none() {
            let opened = match queue.pool.making_room(|| Library::open(&queue.stream)) {
                // There may be room for its workspace next time.
                Err(error) if is_out_of_memory(&error) => return None,
                other => other.inspect_err(|error| tracing::warn!(%error, "cannot open cuBLASLt")),
            };
            let _ = self.library.set(opened.ok().flatten().map(Arc::new));
        }
        self.library.get()?.as_ref()
    }

    fn product(
        &self,
        queue: &Queue,
        library: &Arc<Library>,
        problem: Problem,
    ) -> Option<Arc<Product>> {
        if let Some(known) = lock(&self.products).get(&problem) {
            return known.clone().filter(|product| !product.is_bad.load(Relaxed));
        }
        let serial = self.plans.fetch_add(1, Relaxed);
        let plan = queue.pool.making_room(|| library.plan(problem));
        if plan.as_ref().is_err_and(is_out_of_memory) {
            // Not remembered, as there may be room next time.
            return None;
        }
        let plan = plan.inspect_err(|error| tracing::debug!(%error, ?problem, "cuBLASLt declines"));
        let product = plan.ok().map(|plan| Product {
            serial,
            library: library.clone(),
            plan: plan.into(),
            is_bad: false.into(),
        });
        let mut products = lock(&self.products);
        if products.len() >= MOST_PLANS {
            products.clear();
        }
        products.entry(problem).or_insert(product.map(Arc::new)).clone()
    }
}
