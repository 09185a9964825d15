//! The graph's nodes. There is no graph object: a node is kept alive by those that read it.

use std::sync::{Arc, Mutex, MutexGuard, Weak, atomic::AtomicBool};

use fuel_core::{
    DType, Origin, Requirement, Scalar, Shape, View,
    kernel::{
        Axis, BinaryOp, CompareOp, Distribution, Family, Geometry, HostCode, PoolOp, ReduceOp,
        ScanOp, ScatterOp, UnaryOp, UserCode,
    },
};
use smallvec::SmallVec;

use crate::{
    Runtime,
    counters::Storage,
    faults::{Doubts, Failure},
    lock,
};

/// An immutable array that is stored on a device, or knows how to compute itself.
#[derive(Clone)]
pub struct Value(Arc<Node>);

pub(crate) enum Input {
    Value(Value),
    Scalar(Scalar, DType),
}

pub(crate) type Inputs = SmallVec<[Input; 2]>;

struct Node {
    op: Op,
    shape: Shape,
    dtype: DType,
    origin: Origin,
    /// What a view is of. That never changes, so it needs no lock.
    viewed: Option<Value>,
    state: Mutex<State>,
}

/// What a node computes from its inputs. Whatever is stored is stored in row-major order.
pub(crate) enum Op {
    /// Data from the host.
    Upload,
    /// One number, repeated. Elementwise ops take it as a scalar, so it is seldom stored.
    Constant(Scalar),
    /// A view of a node that is not itself a view. The dtype may be that node's compute type.
    /// A view is never stored, and has no inputs.
    View(View),
    /// An elementwise op on inputs with as many elements as the node.
    Map(MapOp),
    Reduce(ReduceOp, Axis),
    Matmul,
    /// What this family's head makes of the inputs.
    Head(Head, Geometry),
    /// Input 0, stored at this view of the `Cat` that reads it.
    Place(View),
    /// The buffer that its `Place` inputs write to. If its first input is another `Cat`, it is
    /// that one's buffer, in which they take up spare room.
    Cat(Filling),
    /// What a user's code makes of the inputs. It keeps the host code alive.
    User {
        code: Box<UserCode>,
        _host: Option<Arc<HostCode>>,
    },
    /// Input 0, which belongs to this other runtime.
    Transfer(Arc<Runtime>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MapOp {
    /// To the node's dtype; a copy if that is the input's too.
    Cast,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    Select,
    Position,
    /// Its inputs are the seed and the counter.
    Random(Distribution),
    /// Input 0, failing where input 1 is 0 and not 1. It runs as a division, so that backends need
    /// no other way to fault.
    Require(Requirement),
}

/// How much of a `Cat`'s buffer is in use. Only views of that part exist.
#[derive(Default)]
pub(crate) struct Filling {
    pub count: usize,
    /// The claim of the last `Cat` that took the room that follows.
    pub extension: Mutex<Option<Weak<Claim>>>,
    /// Its own claim on the room after an earlier one.
    pub _claim: Option<Arc<Claim>>,
    /// Whether an evaluation has begun to write it. Another must leave that one's buffer alone.
    pub is_started: AtomicBool,
}

/// It lives as long as a `Cat` that has taken up spare room.
pub(crate) struct Claim;

/// The families that the planner need know nothing more of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Head {
    Gather,
    Scatter(ScatterOp),
    Conv {
        transposed: bool,
    },
    Pool(PoolOp),
    Scan(ScanOp),
    Sort {
        descending: bool,
    },
    /// This entry of `Program::user_families`.
    User(u32),
}

impl Head {
    pub fn family(self, user_families: &[Family]) -> Family {
        match self {
            Self::Gather => Family::Gather,
            Self::Scatter(op) => Family::Scatter(op),
            Self::Conv { transposed } => Family::Conv { transposed },
            Self::Pool(op) => Family::Pool(op),
            Self::Scan(op) => Family::Scan(op),
            Self::Sort { descending } => Family::Sort { descending },
            Self::User(index) => user_families[index as usize].clone(),
        }
    }
}

pub(crate) enum State {
    Pending(Inputs),
    Ready(Arc<Storage>, Doubts),
    Failed(Failure),
}

impl Value {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// A number that no other live value has.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    #[inline(always)]
    pub(crate) fn new(op: Op, shape: Shape, dtype: DType, origin: Origin, state: State) -> Self {
        Self(Arc::new(Node { op, shape, dtype, origin, viewed: None, state: Mutex::new(state) }))
    }

    #[inline(always)]
    pub(crate) fn viewing(&self, view: View, shape: Shape, dtype: DType, origin: Origin) -> Self {
        let (viewed, state) = (Some(self.clone()), Mutex::new(State::Pending(Inputs::new())));
        Self(Arc::new(Node { op: Op::View(view), shape, dtype, origin, viewed, state }))
    }

    #[inline]
    pub(crate) fn viewed(&self) -> Option<&Value> {
        self.0.viewed.as_ref()
    }

    pub(crate) fn op(&self) -> &Op {
        &self.0.op
    }

    pub(crate) fn origin(&self) -> Origin {
        self.0.origin
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(crate) fn is_pending(&self) -> bool {
        matches!(*self.state(), State::Pending(_))
    }

    /// Input 0, while the node is pending.
    pub(crate) fn first_input(&self) -> Option<Value> {
        match &*self.state() {
            State::Pending(inputs) => inputs.first()?.value().cloned(),
            _ => None,
        }
    }

    /// The node that holds the elements: the one that is viewed, or else this one.
    #[inline]
    pub(crate) fn base(&self) -> &Value {
        self.viewed().unwrap_or(self)
    }

    /// Where the elements are in the buffer that holds them.
    #[inline]
    pub fn view(&self) -> View {
        match self.op() {
            Op::View(view) => view.clone(),
            _ => self.shape().into(),
        }
    }

    /// Ends the pending state and lets go of the inputs, unless another thread got there first.
    pub(crate) fn publish(&self, outcome: State) {
        let mut state = self.state();
        if matches!(*state, State::Pending(_)) {
            let inputs = std::mem::replace(&mut *state, outcome);
            drop(state);
            drop(inputs);
        }
    }

    pub(crate) fn reference_count(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    pub(crate) fn downgrade(&self) -> WeakValue {
        WeakValue(Arc::downgrade(&self.0))
    }
}

pub(crate) struct WeakValue(Weak<Node>);

impl WeakValue {
    /// The value, if it is alive and pending.
    pub fn pending(&self) -> Option<Value> {
        self.0.upgrade().map(Value).filter(Value::is_pending)
    }
}

impl Input {
    #[inline]
    pub(crate) fn value(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            Self::Scalar(..) => None,
        }
    }
}

impl From<&Value> for Input {
    fn from(value: &Value) -> Self {
        Self::Value(value.clone())
    }
}

impl Node {
    /// Lets go of the inputs, and moves to `orphans` those that nothing else refers to.
    fn release_inputs(&mut self, orphans: &mut SmallVec<[Node; 2]>) {
        let mut release = |Value(node)| {
            if let Some(orphan) = Arc::into_inner(node) {
                orphans.push(orphan);
            }
        };
        if let Some(viewed) = self.viewed.take() {
            return release(viewed);
        }
        let Ok(State::Pending(inputs)) = self.state.get_mut() else { return };
        while let Some(input) = inputs.pop() {
            if let Input::Value(value) = input {
                release(value);
            }
        }
    }
}

// Dropping a long chain by recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = SmallVec::new();
        self.release_inputs(&mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            orphan.release_inputs(&mut orphans);
        }
    }
}
