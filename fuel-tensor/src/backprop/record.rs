//! What an op leaves behind for the backward pass.

use std::{
    borrow::Cow,
    cell::RefCell,
    mem::ManuallyDrop,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fuel_core::View;
use fuel_graph::Value;
use smallvec::SmallVec;

use super::{IS_RECORDING, backward::Pass, var::Slot};
use crate::{DType, Device, Result, Shape, Tensor, lazy::Call, tolerant::lock};

/// Why a tensor has a gradient.
#[derive(Clone)]
pub(crate) enum History {
    /// It is a `Var`'s own tensor, and has whatever value the slot now holds.
    Variable(Arc<Slot>),
    Recorded(Arc<Record>),
}

/// The gradient rules of one result. A `Var`'s record has none.
pub(crate) struct Record {
    /// Greater than that of every record that it leads to, and the same order on every run.
    pub number: u64,
    pub call: Call,
    pub shape: Shape,
    pub dtype: DType,
    pub is_leaf: bool,
    /// The address of the result's value. A rule that saves the result saves it without this
    /// record, which would otherwise own itself.
    pub result: usize,
    /// `None` once a backward pass has released them.
    edges: Mutex<Option<Edges>>,
}

pub(super) type Edges = SmallVec<[Edge; 2]>;

/// A rule, and the tensors that it is given. They are listed, and not captured, so that the result
/// can be among them.
#[derive(Clone)]
pub(super) struct Edge {
    pub rule: Rule,
    pub saved: SmallVec<[Tensor; 2]>,
}

/// From a result's gradient and the saved tensors to one input's gradient.
pub(super) type InputRule = dyn Fn(&Tensor, &[Tensor]) -> Result<Tensor> + Send + Sync;

/// The same, but it hands the pass any number of gradients.
pub(super) type JointRule = dyn Fn(&Tensor, &[Tensor], &mut Pass) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub(super) enum Rule {
    ToInput(Arc<Record>, Arc<InputRule>),
    /// The result is this view of the input's elements in row-major order.
    ToViewed(Arc<Record>, Arc<View>),
    Joint(Arc<JointRule>),
}

impl Record {
    pub(super) fn new(call: Call, of: &Value, edges: Edges) -> Arc<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            number: MADE.fetch_add(1, Relaxed),
            call,
            shape: of.shape().clone(),
            dtype: of.dtype(),
            is_leaf: edges.is_empty(),
            result: of.address(),
            edges: Mutex::new(Some(edges)),
        })
    }

    pub(super) fn edges(&self) -> MutexGuard<'_, Option<Edges>> {
        lock(&self.edges)
    }
}

thread_local! {
    /// The edges still to drop, while a record is being dropped. It has no destructor, so that it
    /// serves those of other thread-locals.
    static DROPPING: ManuallyDrop<RefCell<Option<Vec<Edges>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

// Dropping a long history by recursion would overflow the stack, and a user's rule can hide any
// part of it in a closure.
impl Drop for Record {
    fn drop(&mut self) {
        let mut next = self.edges.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        DROPPING.with(|queue| {
            if let Some(queue) = &mut *queue.borrow_mut() {
                return queue.extend(next);
            }
            queue.replace(Some(Vec::new()));
            scopeguard::defer!(drop(queue.take()));
            while let Some(edges) = next {
                drop(edges);
                next = queue.borrow_mut().as_mut().and_then(Vec::pop);
            }
        });
    }
}

/// # Gradients
impl Tensor {
    /// Whether a gradient can flow from this tensor back to a [`Var`](super::Var).
    #[doc(alias = "requires_grad")]
    #[inline]
    pub fn track_op(&self) -> bool {
        self.history.as_ref().is_some_and(|history| match history {
            History::Variable(slot) => slot.record.dtype.is_float() && self.dtype().is_float(),
            History::Recorded(_) => true,
        })
    }

    /// Whether this is a [`Var`](super::Var)'s own tensor, which changes when that is set.
    pub fn is_variable(&self) -> bool {
        matches!(self.history, Some(History::Variable(_)))
    }

    /// The present values, with no gradient flowing back through them.
    pub fn detach(&self) -> Self {
        Self::untracked(self.value().into_owned(), &self.device)
    }

    #[inline]
    pub(crate) fn untracked(node: Value, device: &Device) -> Self {
        Self { node, device: device.clone(), history: None }
    }

    #[inline]
    pub(crate) fn value(&self) -> Cow<'_, Value> {
        match &self.history {
            Some(History::Variable(slot)) => Cow::Owned(slot.value_of(self)),
            _ => Cow::Borrowed(&self.node),
        }
    }

    pub(super) fn record(&self) -> Option<&Arc<Record>> {
        self.history.as_ref().map(|history| match history {
            History::Variable(slot) => &slot.record,
            History::Recorded(record) => record,
        })
    }

    /// Whether an op on this tensor must now leave a record.
    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.track_op() && IS_RECORDING.get()
    }

    /// The result of an op that has nothing to do. Unlike a clone, it does not follow a `Var`.
    #[inline]
    pub(crate) fn unchanged(&self) -> Self {
        self.detach().with_gradient_of(self)
    }

    /// These values, which `twin` has too but for rounding, with `twin`'s gradient.
    #[inline]
    pub(crate) fn with_gradient_of(mut self, twin: &Self) -> Self {
        self.history = twin.record().filter(|_| twin.is_tracked()).cloned().map(History::Recorded);
        self
    }
}

/// A result that is being given its gradient rules.
pub(crate) struct Derived {
    call: Call,
    result: Tensor,
    edges: Edges,
}

impl Call {
    /// Starts the rules of `result`, in place of any that it has.
    pub(crate) fn derive(self, result: &Tensor) -> Derived {
        Derived { call: self, result: result.detach(), edges: Edges::new() }
    }
}

impl Derived {
    /// Adds the rule for `input`, unless that is frozen. The rule gets the result's gradient and
    /// `saved`, which may include the result, and must capture no tensor. What it returns is summed
    /// over the axes that `input` was broadcast on, and rounded to `input`'s dtype.
    pub fn by<const N: usize>(
        mut self,
        input: &Tensor,
        saved: [&Tensor; N],
        rule: impl Fn(&Tensor, [&Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        if let Some(record) = input.record().filter(|_| input.is_tracked()) {
            let rule = move |gradient: &Tensor, saved: &[Tensor]| {
                rule(gradient, std::array::from_fn(|at| &saved[at]))
            };
            self.push(Rule::ToInput(record.clone(), Arc::new(rule)), &saved);
        }
        self
    }

    /// [`by`](Self::by), with half types widened so that the gradient is rounded once.
    pub fn widened_by<const N: usize>(
        self,
        input: &Tensor,
        saved: [&Tensor; N],
        rule: impl Fn(&Tensor, [&Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        self.by(input, saved, move |gradient, saved| {
            if !gradient.dtype().is_half() {
                return rule(gradient, saved);
            }
            let widen = |x: &Tensor| x.to_dtype(x.dtype().compute_type());
            let saved = saved.into_iter().map(widen).collect::<Result<Vec<_>>>()?;
            rule(&widen(gradient)?, std::array::from_fn(|at| &saved[at]))
        })
    }

    pub(super) fn by_viewing(mut self, input: &Tensor, view: View) -> Self {
        if let Some(record) = input.record().filter(|_| input.is_tracked()) {
            self.push(Rule::ToViewed(record.clone(), Arc::new(view)), &[]);
        }
        self
    }

    pub(super) fn jointly(mut self, saved: &[&Tensor], rule: Arc<JointRule>) -> Self {
        self.push(Rule::Joint(rule), saved);
        self
    }

    fn push(&mut self, rule: Rule, saved: &[&Tensor]) {
        let keep = |tensor: &&Tensor| match tensor.node.address() == self.result.node.address() {
            true => self.result.clone(),
            false => tensor.unchanged(),
        };
        self.edges.push(Edge { rule, saved: saved.iter().map(keep).collect() });
    }

    pub fn finish(self) -> Tensor {
        let Self { call, mut result, edges } = self;
        if !edges.is_empty() && result.dtype().is_float() {
            result.history = Some(History::Recorded(Record::new(call, &result.node, edges)));
        }
        result
    }
}
