//! Long short-term memory.

use super::{Advance, Gates, RNN};
use crate::{
    Result, Tensor,
    lazy::Call,
    nn::{Init, VarBuilder, init},
};

/// What an [`LSTM`] carries. Both are `[batch, hidden_dim]`.
#[derive(Clone, Debug)]
pub struct LSTMState {
    /// The hidden state, which is the output.
    pub h: Tensor,
    /// The cell.
    pub c: Tensor,
}

impl LSTMState {
    /// The state of these two.
    pub fn new(h: Tensor, c: Tensor) -> Self {
        Self { h, c }
    }

    /// The hidden state, which is the output.
    pub fn h(&self) -> &Tensor {
        &self.h
    }

    /// The cell.
    pub fn c(&self) -> &Tensor {
        &self.c
    }
}

/// Which half of a bidirectional layer's weights to load. The caller reverses the sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The plain names.
    Forward,
    /// The names that end in `_reverse`.
    Backward,
}

/// The settings of an [`LSTM`].
#[derive(Clone, Copy, Debug)]
pub struct LSTMConfig {
    /// How the input's weight starts out.
    pub w_ih_init: Init,
    /// How the hidden state's weight starts out.
    pub w_hh_init: Init,
    /// How the input's bias starts out, if there is one.
    pub b_ih_init: Option<Init>,
    /// How the hidden state's bias starts out, if there is one.
    pub b_hh_init: Option<Init>,
    /// The number in the weights' names, as in `weight_ih_l0`.
    pub layer_idx: usize,
    /// Which direction's weights to load.
    pub direction: Direction,
}

impl Default for LSTMConfig {
    fn default() -> Self {
        Self { b_ih_init: Some(init::ZERO), b_hh_init: Some(init::ZERO), ..Self::default_no_bias() }
    }
}

impl LSTMConfig {
    /// The default settings, but with no biases.
    pub fn default_no_bias() -> Self {
        Self {
            w_ih_init: init::DEFAULT_KAIMING_UNIFORM,
            w_hh_init: init::DEFAULT_KAIMING_UNIFORM,
            b_ih_init: None,
            b_hh_init: None,
            layer_idx: 0,
            direction: Direction::Forward,
        }
    }
}

/// One layer of long short-term memory, in one direction. Each step is rounded once.
///
/// ```
/// use fuel_tensor::nn::{RNN, VarBuilder, lstm};
/// # use fuel_tensor::{DType, Device, Tensor};
///
/// let layer = lstm(3, 8, Default::default(), VarBuilder::zeros(DType::F32, &Device::cpu()))?;
/// let states = layer.seq(&Tensor::ones((2, 5, 3), DType::F32, &Device::cpu())?)?;
/// assert_eq!(layer.states_to_tensor(&states)?.dims(), [2, 5, 8]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LSTM {
    gates: Gates<4>,
    config: LSTMConfig,
}

impl LSTM {
    /// The layer of `vb`'s `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0` and `bias_hh_l0`.
    #[track_caller]
    pub fn new(
        in_dim: usize,
        hidden_dim: usize,
        config: LSTMConfig,
        vb: VarBuilder,
    ) -> Result<Self> {
        let reverse = if config.direction == Direction::Backward { "_reverse" } else { "" };
        let suffix = format!("l{}{reverse}", config.layer_idx);
        let inits = [(config.w_ih_init, config.b_ih_init), (config.w_hh_init, config.b_hh_init)];
        let gates = Gates::load(Call::to("lstm"), [in_dim, hidden_dim], inits, &suffix, &vb)?;
        Ok(Self { gates, config })
    }

    /// The settings.
    pub fn config(&self) -> &LSTMConfig {
        &self.config
    }

    fn advance(&self, call: Call) -> impl Advance<LSTMState> {
        move |input: &Tensor, of_input: &Tensor, state: &LSTMState| {
            let sums = (of_input + self.gates.project_hidden(call, input, &state.h)?)?;
            let gates = self.gates.split(&sums)?;
            let [admit, keep, candidate, emit] = std::array::from_fn(|gate| &gates[gate]);
            let kept = (keep.sigmoid()? * call.widen_beside(input, &state.c)?)?;
            let cell = (kept + admit.sigmoid()? * candidate.tanh()?)?;
            let hidden = (emit.sigmoid()? * cell.tanh()?)?;
            Ok(LSTMState::new(hidden.to_dtype(input.dtype())?, cell.to_dtype(input.dtype())?))
        }
    }
}

/// [`LSTM::new`].
#[track_caller]
pub fn lstm(in_dim: usize, hidden_dim: usize, config: LSTMConfig, vb: VarBuilder) -> Result<LSTM> {
    LSTM::new(in_dim, hidden_dim, config, vb)
}

impl RNN for LSTM {
    type State = LSTMState;

    #[track_caller]
    fn zero_state(&self, batch_dim: usize) -> Result<LSTMState> {
        let zeros = self.gates.zeros(Call::to("lstm"), batch_dim)?;
        Ok(LSTMState::new(zeros.clone(), zeros))
    }

    #[track_caller]
    fn step(&self, input: &Tensor, state: &LSTMState) -> Result<LSTMState> {
        let call = Call::to("lstm");
        self.gates.step(call, input, state, self.advance(call))
    }

    #[track_caller]
    fn seq_init(&self, input: &Tensor, init_state: &LSTMState) -> Result<Vec<LSTMState>> {
        let call = Call::to("lstm");
        self.gates.steps(call, input, init_state, self.advance(call))
    }

    /// `[batch, steps, hidden_dim]`.
    #[track_caller]
    fn states_to_tensor(&self, states: &[LSTMState]) -> Result<Tensor> {
        Tensor::stack(&states.iter().map(LSTMState::h).collect::<Vec<_>>(), 1)
    }
}
