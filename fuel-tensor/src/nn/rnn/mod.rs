//! Recurrent layers, with PyTorch's gates and weight names.

mod gru;
mod lstm;

pub use gru::{GRU, GRUConfig, GRUState, gru};
pub use lstm::{Direction, LSTM, LSTMConfig, LSTMState, lstm};

use super::{Init, Linear, VarBuilder};
use crate::{D, Module, Result, Tensor, lazy::Call};

/// A layer that carries a state from each step of a sequence to the next.
pub trait RNN {
    /// What it carries.
    type State: Clone;

    /// The state before the first step, for a batch of `batch_dim`.
    fn zero_state(&self, batch_dim: usize) -> Result<Self::State>;

    /// The state after one more `input` of `[batch, features]`.
    fn step(&self, input: &Tensor, state: &Self::State) -> Result<Self::State>;

    /// The outputs of `states` as one tensor.
    fn states_to_tensor(&self, states: &[Self::State]) -> Result<Tensor>;

    /// The state after each step of `[batch, steps, features]`, starting from the zero state.
    #[track_caller]
    fn seq(&self, input: &Tensor) -> Result<Vec<Self::State>> {
        self.seq_init(input, &self.zero_state(input.dims3()?.0)?)
    }

    /// [`seq`](Self::seq), starting from `init_state`.
    #[track_caller]
    fn seq_init(&self, input: &Tensor, init_state: &Self::State) -> Result<Vec<Self::State>> {
        input.dims3()?;
        let mut states = Vec::new();
        for input in input.unbind(1)? {
            states.push(self.step(&input, states.last().unwrap_or(init_state))?);
        }
        Ok(states)
    }
}

/// The projections of the input and of the hidden state onto `COUNT` gates.
#[derive(Clone, Debug)]
struct Gates<const COUNT: usize> {
    of_input: Linear,
    of_hidden: Linear,
    width: usize,
}

impl<const COUNT: usize> Gates<COUNT> {
    /// `inits` has the weight's and the bias's, for the input and then for the hidden state.
    fn load(
        call: Call,
        [inputs, width]: [usize; 2],
        inits: [(Init, Option<Init>); 2],
        suffix: &str,
        vb: &VarBuilder,
    ) -> Result<Self> {
        let outputs = width.saturating_mul(COUNT);
        let project = |side: &str, inputs: usize, (weight, bias): (Init, Option<Init>)| {
            let name = |kind: &str| format!("{kind}_{side}_{suffix}");
            let weight = vb.weight(call, (outputs, inputs), &name("weight"), weight)?;
            let bias = bias.map(|init| vb.weight(call, outputs, &name("bias"), init));
            bias.transpose().map(|bias| Linear::new(weight, bias))
        };
        let of_input = project("ih", inputs, inits[0])?;
        Ok(Self { of_input, of_hidden: project("hh", width, inits[1])?, width })
    }

    fn zeros(&self, call: Call, batch: usize) -> Result<Tensor> {
        call.constant_like(self.of_hidden.weight(), 0, (batch, self.width).into())
    }

    /// The state that `advance` makes of `state`, `input` and what that adds to the gates.
    fn step<S>(
        &self,
        call: Call,
        input: &Tensor,
        state: &S,
        advance: impl Advance<S>,
    ) -> Result<S> {
        call.as_one(|| advance(input, &project(call, &self.of_input, input, input)?, state))
    }

    /// [`step`](Self::step) for each of `[batch, steps, features]`, projected as one product.
    fn steps<S>(
        &self,
        call: Call,
        input: &Tensor,
        first: &S,
        advance: impl Advance<S>,
    ) -> Result<Vec<S>> {
        call.as_one(|| {
            input.dims3()?;
            let mut states = Vec::new();
            for own in project(call, &self.of_input, input, &input.transpose(0, 1)?)?.unbind(0)? {
                states.push(advance(input, &own, states.last().unwrap_or(first))?);
            }
            Ok(states)
        })
    }

    /// What `hidden` adds to the gates.
    fn project_hidden(&self, call: Call, input: &Tensor, hidden: &Tensor) -> Result<Tensor> {
        project(call, &self.of_hidden, input, hidden)
    }

    fn split(&self, gates: &Tensor) -> Result<Vec<Tensor>> {
        gates.split(&[self.width; COUNT], D::Minus1)
    }
}

/// From the input, for its dtype, what it adds to the gates, and a state, to the next state.
trait Advance<S>: Fn(&Tensor, &Tensor, &S) -> Result<S> {}

impl<S, F: Fn(&Tensor, &Tensor, &S) -> Result<S>> Advance<S> for F {}

/// `layer` of `x`, in the compute type of `input`.
fn project(call: Call, layer: &Linear, input: &Tensor, x: &Tensor) -> Result<Tensor> {
    call.expect_float(input)?;
    let widen = |other: &Tensor| call.widen_beside(input, other);
    Linear::new(widen(layer.weight())?, layer.bias().map(widen).transpose()?).forward(&widen(x)?)
}
