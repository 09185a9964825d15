//! The backward pass, which visits records from the newest to the oldest.

use std::{collections::BTreeMap, sync::Arc};

use fuel_core::{kernel::ReduceOp, shape::Sizes};
use smallvec::SmallVec;

use super::{
    GradStore, TensorId,
    record::{Edge, History, Record, Rule},
    recording,
    total::{Share, Slice, Total},
};
use crate::{Error, Result, Shape, Tensor, lazy::Call};

impl Tensor {
    /// The gradient of this tensor's sum with respect to each [`Var`](super::Var) that it depends on.
    ///
    /// Like any op, it computes nothing until a gradient is read. It releases what the forward ops
    /// saved, so to go through them again use [`backward_with_graph`](Self::backward_with_graph).
    #[track_caller]
    pub fn backward(&self) -> Result<GradStore> {
        Pass::run(Call::to("backward"), self, &self.ones_like()?, false)
    }

    /// [`backward`](Self::backward), of the sum of this tensor times `gradient`.
    #[doc(alias = "vjp")]
    #[track_caller]
    pub fn backward_from(&self, gradient: &Tensor) -> Result<GradStore> {
        let call = Call::to("backward_from");
        call.expect_alike(self, gradient)?;
        Pass::run(call, self, &gradient.detach(), false)
    }

    /// [`backward`](Self::backward), which releases nothing, and gives gradients that can be
    /// differentiated in turn.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Var};
    /// let x = Var::new(2f32, &Device::cpu())?;
    /// let first = x.powf(3.)?.backward_with_graph()?;
    /// let second = first.get(&x).unwrap().backward()?;
    /// assert_eq!(second.get(&x).unwrap().to_scalar::<f32>()?, 12.);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[doc(alias = "create_graph", alias = "retain_graph")]
    #[track_caller]
    pub fn backward_with_graph(&self) -> Result<GradStore> {
        Pass::run(Call::to("backward_with_graph"), self, &self.ones_like()?, true)
    }
}

pub(crate) struct Pass {
    /// The gradients so far of the records still to visit, by number.
    waiting: BTreeMap<u64, (Arc<Record>, Total)>,
    store: GradStore,
    keeps_graph: bool,
}

impl Pass {
    fn run(call: Call, result: &Tensor, gradient: &Tensor, keeps_graph: bool) -> Result<GradStore> {
        let mut pass = Self { waiting: BTreeMap::new(), store: GradStore::of(result), keeps_graph };
        recording(keeps_graph, || {
            pass.pass_to(result, gradient)?;
            while let Some((_, (record, total))) = pass.waiting.pop_last() {
                if let Some(gradient) = record.call.as_one(|| total.finish(&record.shape))? {
                    pass.visit(call, &record, &gradient)?;
                }
            }
            Ok(pass.store)
        })
    }

    fn visit(&mut self, call: Call, record: &Arc<Record>, gradient: &Tensor) -> Result<()> {
        let mut edges = record.edges();
        let saves = edges.iter().flatten().any(|edge| !edge.saved.is_empty());
        let taken = if saves && !self.keeps_graph { edges.take() } else { edges.clone() };
        drop(edges);
        let Some(edges) = taken else {
            let origin = record.call.origin();
            return call.refuse(Error::Argument(format!(
                "an earlier backward released what {} at {}:{} saved: detach tensors that outlive \
                 a step, or use backward_with_graph",
                origin.op,
                origin.site.file(),
                origin.site.line()
            )));
        };
        for Edge { rule, saved } in edges {
            let restore = |mut tensor: Tensor| {
                if tensor.node.address() == record.result {
                    tensor.history = Some(History::Recorded(record.clone()));
                }
                tensor
            };
            let saved: SmallVec<[Tensor; 2]> = saved.into_iter().map(restore).collect();
            match rule {
                Rule::ToInput(input, rule) => {
                    record.call.as_one(|| self.add(&input, &rule(gradient, &saved)?))?
                }
                Rule::ToViewed(input, view) => record.call.as_one(|| {
                    self.add_share(&input, record.call.unview(gradient, &view, &input.shape)?)
                })?,
                Rule::Joint(rule) => rule(gradient, &saved, self)?,
            }
        }
        Ok(())
    }

    /// Adds to `tensor`'s gradient, if it has one.
    pub(super) fn pass_to(&mut self, tensor: &Tensor, gradient: &Tensor) -> Result<()> {
        let Some(record) = tensor.record().filter(|_| tensor.track_op()) else { return Ok(()) };
        record.call.as_one(|| self.add(record, gradient))
    }

    fn add(&mut self, to: &Arc<Record>, gradient: &Tensor) -> Result<()> {
        // Undoing a broadcast is part of the op whose rule is running.
        self.add_share(to, Share::Whole(Call::to("backward").sum_to(gradient, &to.shape)?))
    }

    fn add_share(&mut self, to: &Arc<Record>, mut share: Share) -> Result<()> {
        let (Share::Whole(values) | Share::Slice(Slice { values, .. })) = &mut share;
        *values = values.to_dtype(to.dtype)?;
        if !to.is_leaf {
            let entry = self.waiting.entry(to.number);
            return entry.or_insert_with(|| (to.clone(), Total::default())).1.add(share, &to.shape);
        }
        // A variable's slices do not wait, or what they are computed from would live to the end.
        let mut total = Total::default();
        total.add(share, &to.shape)?;
        let gradient = total.finish(&to.shape)?;
        gradient.map_or(Ok(()), |it| self.store.accumulate(TensorId::of_variable(to), it))
    }

    /// Computes the gradients so far and `gradient`, which frees all that only they needed.
    pub(super) fn catch_up(&self, gradient: &Tensor) -> Result<()> {
        let waiting = self.waiting.values().flat_map(|(_, total)| total.tensors());
        let done = self.store.losses().iter().chain(self.store.in_order());
        crate::eval(&done.chain([gradient]).chain(waiting).collect::<Vec<_>>())
    }
}

impl Call {
    /// `x` summed over the axes on which `shape` would be broadcast to it.
    pub(super) fn sum_to(self, x: &Tensor, shape: &Shape) -> Result<Tensor> {
        if x.shape() == shape {
            return Ok(x.unchanged());
        }
        let added = x.rank() - shape.rank();
        let is_spread = |axis: &usize| *axis < added || shape.dims()[axis - added] == 1;
        let axes: Sizes = (0..x.rank()).filter(is_spread).collect();
        self.reshape(&self.reduce(ReduceOp::Sum, x, &axes)?, shape)
    }
}
