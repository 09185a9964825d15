//! The gated recurrent unit.

use super::{Advance, Gates, RNN};
use crate::{
    Result, Tensor,
    lazy::Call,
    nn::{Init, VarBuilder, init},
};

/// What a [`GRU`] carries.
#[derive(Clone, Debug)]
pub struct GRUState {
    /// The hidden state, `[batch, hidden_dim]`, which is the output.
    pub h: Tensor,
}

impl GRUState {
    /// The hidden state.
    pub fn h(&self) -> &Tensor {
        &self.h
    }
}

/// The settings of a [`GRU`].
#[derive(Clone, Copy, Debug)]
pub struct GRUConfig {
    /// How the input's weight starts out.
    pub w_ih_init: Init,
    /// How the hidden state's weight starts out.
    pub w_hh_init: Init,
    /// How the input's bias starts out, if there is one.
    pub b_ih_init: Option<Init>,
    /// How the hidden state's bias starts out, if there is one.
    pub b_hh_init: Option<Init>,
}

impl Default for GRUConfig {
    fn default() -> Self {
        Self { b_ih_init: Some(init::ZERO), b_hh_init: Some(init::ZERO), ..Self::default_no_bias() }
    }
}

impl GRUConfig {
    /// The default settings, but with no biases.
    pub fn default_no_bias() -> Self {
        let weight = init::DEFAULT_KAIMING_UNIFORM;
        Self { w_ih_init: weight, w_hh_init: weight, b_ih_init: None, b_hh_init: None }
    }
}

/// One layer of gated recurrent units. Each step is rounded once.
#[derive(Clone, Debug)]
pub struct GRU {
    gates: Gates<3>,
    config: GRUConfig,
}

impl GRU {
    /// The layer of `vb`'s `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0` and `bias_hh_l0`.
    #[track_caller]
    pub fn new(
        in_dim: usize,
        hidden_dim: usize,
        config: GRUConfig,
        vb: VarBuilder,
    ) -> Result<Self> {
        let inits = [(config.w_ih_init, config.b_ih_init), (config.w_hh_init, config.b_hh_init)];
        let gates = Gates::load(Call::to("gru"), [in_dim, hidden_dim], inits, "l0", &vb)?;
        Ok(Self { gates, config })
    }

    /// The settings.
    pub fn config(&self) -> &GRUConfig {
        &self.config
    }

    fn advance(&self, call: Call) -> impl Advance<GRUState> {
        move |input: &Tensor, of_input: &Tensor, state: &GRUState| {
            let of_hidden = self.gates.project_hidden(call, input, &state.h)?;
            let (of_input, of_hidden) =
                (self.gates.split(of_input)?, self.gates.split(&of_hidden)?);
            let [recall, keep] = [0, 1].map(|gate| (&of_input[gate] + &of_hidden[gate])?.sigmoid());
            let candidate = (&of_input[2] + recall? * &of_hidden[2])?.tanh()?;
            let kept = (keep? * (call.widen_beside(input, &state.h)? - &candidate)?)?;
            Ok(GRUState { h: (candidate + kept)?.to_dtype(input.dtype())? })
        }
    }
}

/// [`GRU::new`].
#[track_caller]
pub fn gru(in_dim: usize, hidden_dim: usize, config: GRUConfig, vb: VarBuilder) -> Result<GRU> {
    GRU::new(in_dim, hidden_dim, config, vb)
}

impl RNN for GRU {
    type State = GRUState;

    #[track_caller]
    fn zero_state(&self, batch_dim: usize) -> Result<GRUState> {
        Ok(GRUState { h: self.gates.zeros(Call::to("gru"), batch_dim)? })
    }

    #[track_caller]
    fn step(&self, input: &Tensor, state: &GRUState) -> Result<GRUState> {
        let call = Call::to("gru");
        self.gates.step(call, input, state, self.advance(call))
    }

    #[track_caller]
    fn seq_init(&self, input: &Tensor, init_state: &GRUState) -> Result<Vec<GRUState>> {
        let call = Call::to("gru");
        self.gates.steps(call, input, init_state, self.advance(call))
    }

    /// `[batch, steps · hidden_dim]`, as in candle.
    #[track_caller]
    fn states_to_tensor(&self, states: &[GRUState]) -> Result<Tensor> {
        Tensor::cat(&states.iter().map(GRUState::h).collect::<Vec<_>>(), 1)
    }
}
