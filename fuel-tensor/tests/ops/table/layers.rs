use fuel_tensor::{
    Module, Result,
    nn::{
        self, AttentionConfig, RNN, VarBuilder,
        attention::{AttnMask, flash_attn},
        encoding, loss, ops, rnn, rotary_emb,
    },
};

use super::prelude::*;

pub fn all() -> Vec<Case> {
    [activations(), layers(), attention(), losses()].into_iter().flatten().collect()
}

fn activations() -> Vec<Case> {
    cases! {
        Floats => {
            ops::softmax(x = any([4, 3])) => ops::softmax(x, 1), "x.softmax(1)";
            ops::softmax(x = any([2, 3, 2])) => ops::softmax(x, 1), "x.softmax(1)";
            ops::softmax(x = any([2, 0])) => ops::softmax(x, 1), "x.softmax(1)";
            ops::softmax(x = any(())) => ops::softmax(x, 0), "x.softmax(0)";
            ops::softmax_last_dim(x = any([2, 4])) => ops::softmax_last_dim(x), "x.softmax(-1)";
            ops::log_softmax(x = any([4, 3])) => ops::log_softmax(x, 1), "x.log_softmax(1)";
            ops::log_softmax(x = any([3, 4])) => ops::log_softmax(x, 0), "x.log_softmax(0)";
            ops::leaky_relu(x = each()) => ops::leaky_relu(x, 0.1), "F.leaky_relu(x, 0.1)";
            ops::selu(x = each()) => ops::selu(x, 1.5, 1.25), "1.25 * F.elu(x, 1.5)";
            ops::hard_sigmoid(x = each()) => ops::hard_sigmoid(x), "F.relu6(x + 3) / 6";
            ops::hard_swish(x = each()) => ops::hard_swish(x), "F.hardswish(x)";
            ops::softplus(x = each()) => ops::softplus(x), "F.softplus(x, threshold=40)";
            ops::mish(x = each()) => ops::mish(x), "F.mish(x)";
            ops::swiglu(x = any([2, 4])) => ops::swiglu(x), "F.silu(x[:, :2]) * x[:, 2:]";
            nn::PReLU(x = any([2, 3, 2]), w = any([3])) =>
                nn::PReLU::new(w.clone(), false).forward(x),
                "F.prelu(x, w)";
            nn::PReLU(x = any([4]), w = any([1])) => nn::PReLU::new(w.clone(), true).forward(x),
                "F.prelu(x, w)";
        }
        Numbers => {
            ops::relu6(x = each()) => ops::relu6(x), "F.relu6(x)";
        }
        All => {
            ops::pixel_shuffle(x = any([1, 8, 1, 2])) => ops::pixel_shuffle(x, 2),
                "F.pixel_shuffle(x, 2)";
            ops::pixel_unshuffle(x = any([1, 2, 2, 4])) => ops::pixel_unshuffle(x, 2),
                "F.pixel_unshuffle(x, 2)";
            ops::replication_pad2d(x = any([1, 1, 2, 2])) => ops::replication_pad2d(x, 2),
                "F.pad(x, (2, 2, 2, 2), 'replicate')";
        }
        Asked(DType::I32) => {
            encoding::one_hot(at = index([2, 2], 3)) => encoding::one_hot(at.clone(), 3, 1i32, 0),
                "F.one_hot(at, 3)";
        }
    }
}

fn layers() -> Vec<Case> {
    cases! {
        Numbers => {
            nn::Linear(x = any([2, 2, 3]), w = any([2, 3]), b = any([2])) =>
                nn::Linear::new(w.clone(), Some(b.clone())).forward(x), "F.linear(x, w, b)";
            nn::Linear(x = any([3]), w = any([2, 3])) =>
                nn::Linear::new(w.clone(), None).forward(x),
                "F.linear(x, w)";
        }
        All => {
            nn::Embedding(w = any([4, 2]), at = index([3], 4)) =>
                nn::Embedding::new(w.clone(), 2).forward(at),
                "F.embedding(at, w)";
        }
        Floats => {
            nn::Conv1d(x = any([1, 2, 4]), w = any([2, 1, 2]), b = any([2])) => {
                let config =
                    nn::Conv1dConfig { padding: 1, dilation: 2, groups: 2, ..Default::default() };
                nn::Conv1d::new(w.clone(), Some(b.clone()), config).forward(x)
            }, "F.conv1d(x, w, b, 1, 1, 2, 2)";
            nn::Conv2d(x = any([2, 1, 2, 3]), w = any([2, 1, 2, 2]), b = any([2])) => {
                let config = nn::Conv2dConfig { padding: 1, stride: 2, ..Default::default() };
                nn::Conv2d::new(w.clone(), Some(b.clone()), config).forward(x)
            }, "F.conv2d(x, w, b, 2, 1)";
            nn::ConvTranspose1d(x = any([1, 2, 2]), w = any([2, 1, 2]), b = any([2])) => {
                let config = nn::ConvTranspose1dConfig {
                    stride: 2, output_padding: 1, groups: 2, ..Default::default()
                };
                nn::ConvTranspose1d::new(w.clone(), Some(b.clone()), config).forward(x)
            }, "F.conv_transpose1d(x, w, b, 2, 0, 1, 2)";
            nn::ConvTranspose2d(x = any([1, 1, 2, 2]), w = any([1, 2, 2, 2]), b = any([2])) => {
                let config =
                    nn::ConvTranspose2dConfig { stride: 2, padding: 1, ..Default::default() };
                nn::ConvTranspose2d::new(w.clone(), Some(b.clone()), config).forward(x)
            }, "F.conv_transpose2d(x, w, b, 2, 1)";
            nn::LayerNorm(x = any([4, 4]), w = any([4]), b = any([4])) =>
                ops::layer_norm(x, w, b, 0.125),
                "F.layer_norm(x, [4], w, b, 0.125)";
            nn::RmsNorm(x = any([4, 4]), w = any([4])) => ops::rms_norm(x, w, 0.125),
                "F.rms_norm(x, [4], w, 0.125)";
            nn::GroupNorm(x = any([2, 4, 2]), w = any([4]), b = any([4])) =>
                nn::GroupNorm::new(w.clone(), b.clone(), 4, 2, 0.125)?.forward(x),
                "F.group_norm(x, 2, w, b, 0.125)";
            nn::BatchNorm(x = any([2, 3, 2]), w = any([3]), b = any([3]), mean = any([3]).frozen(),
                var = positive([3]).frozen()) => x.apply_t(&batch_norm([mean, var, w, b])?, false),
                "F.batch_norm(x, mean, var, w, b, eps=0.125)";
            nn::BatchNorm(x = any([2, 3, 1, 2]), w = any([3]), b = any([3]),
                mean = any([3]).frozen(),
                var = positive([3]).frozen()) => x.apply_t(&batch_norm([mean, var, w, b])?, true),
                "F.batch_norm(x, mean, var, w, b, True, eps=0.125)";
            nn::BatchNorm(x = any([4, 3]).frozen(), mean = any([3]).frozen(),
                var = positive([3]).frozen()) => {
                let norm = batch_norm([mean, var, var, var])?;
                norm.forward_train(x)?;
                Tensor::cat(&[norm.running_mean().detach(), norm.running_var().detach()], 0)
            }, "(F.batch_norm(x, mean, var, training=True), torch.cat([mean, var]))[1]";
            nn::LSTM(x = any([2, 3]), h = any([2, 2]), c = any([2, 2]), wi = any([8, 3]),
                wh = any([8, 2]),
                bi = any([8]), bh = any([8])) => {
                let layer = nn::lstm(3, 2, Default::default(), recurrent([wi, wh, bi, bh]))?;
                let state = layer.step(x, &rnn::LSTMState::new(h.clone(), c.clone()))?;
                Tensor::cat(&[state.h, state.c], 0)
            }, "torch.cat(torch.lstm_cell(x, (h, c), wi, wh, bi, bh))";
            nn::GRU(x = any([2, 3]), h = any([2, 2]), wi = any([6, 3]), wh = any([6, 2]),
                bi = any([6]),
                bh = any([6])) => {
                let layer = nn::gru(3, 2, Default::default(), recurrent([wi, wh, bi, bh]))?;
                Ok(layer.step(x, &rnn::GRUState { h: h.clone() })?.h)
            }, "torch.gru_cell(x, h, wi, wh, bi, bh)";
        }
    }
}

fn batch_norm(vectors: [&Tensor; 4]) -> Result<nn::BatchNorm> {
    let [mean, variance, weight, bias] = vectors.map(Tensor::clone);
    nn::BatchNorm::new(3, mean, variance, weight, bias, 0.125)
}

fn recurrent(weights: [&Tensor; 4]) -> VarBuilder<'static> {
    let names = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"].map(String::from);
    let named = names.into_iter().zip(weights.map(Tensor::clone)).collect();
    VarBuilder::from_tensors(named, weights[0].dtype(), weights[0].device())
}

fn attention() -> Vec<Case> {
    fn config(mask: Option<&Tensor>, causal: bool) -> AttentionConfig<'_> {
        AttentionConfig { mask, causal, ..Default::default() }
    }
    use nn::scaled_dot_product_attention as attend;
    cases! {
        Floats => {
            nn::scaled_dot_product_attention(v = any([2, 3, 2]), q = any([2, 2, 3]),
                k = any([2, 3, 3])) =>
                attend(q, k, v, config(None, false)), "sdpa(q, k, v)";
            nn::scaled_dot_product_attention(v = any([1, 2, 3, 2]), q = any([1, 4, 3, 2]),
                k = any([1, 2, 3, 2])) =>
                attend(q, k, v, config(None, true)),
                "sdpa(q, k, v, is_causal=True, enable_gqa=True)";
            nn::scaled_dot_product_attention(v = any([4, 2]), q = any([2, 2]), k = any([4, 2])) =>
                attend(q, k, v, config(None, true)),
                "sdpa(q, k, v, torch.ones(2, 4).tril(2).bool())";
            nn::scaled_dot_product_attention(q = positive([3, 2]), k = any([2, 2]),
                v = any([2, 2])) =>
                attend(q, k, v, config(None, true)),
                "sdpa(q, k, v, torch.ones(3, 2).tril(-1).bool())";
            nn::scaled_dot_product_attention(q = positive([2, 5, 2]), k = any([1, 2, 2]),
                v = any([1, 2, 1]),
                m = mask([5, 2])) => attend(q, k, v, config(Some(m), false)), "sdpa(q, k, v, m)";
            nn::scaled_dot_product_attention(q = positive([2, 3, 2]), k = any([2, 3, 2]),
                v = any([2, 3, 1]),
                bias = any([2, 1, 3]), m = mask([2, 1, 3])) =>
                attend(q, k, v, config(Some(&bias.masked_fill(m, f64::NEG_INFINITY)?), true)),
                "sdpa(q, k, v, bias.masked_fill(m, -inf) + torch.full((3, 3), -inf).triu(1))";
            ops::sdpa(v = any([1, 1, 3, 2]), q = any([1, 2, 1, 2]), k = any([1, 1, 3, 2])) =>
                ops::sdpa(q, k, v, None, true, 0.5, 2.),
                "((q @ k.mT * 0.5 / 2).tanh() * 2).softmax(-1) @ v";
            attention::flash_attn(q = positive([1, 2, 2, 2]), k = any([1, 4, 1, 2]),
                v = any([1, 4, 1, 2])) =>
                flash_attn::<f32>(q, k, v, 0.5, AttnMask::causal_with_offset(1), None, None),
                "sdpa(*(x.transpose(1, 2) for x in (q, k, v)), \
                 torch.ones(2, 4).tril(1).bool(), scale=0.5)";
            rotary_emb::rope(x = any([1, 2, 2, 4]), cos = any([3, 2]), sin = any([3, 2])) =>
                rotary_emb::rope(x, cos, sin), "rope(x, cos[:2], sin[:2])";
            rotary_emb::rope_i(x = any([2, 1, 2, 4]), cos = any([2, 2, 2]), sin = any([2, 2, 2])) =>
                rotary_emb::rope_i(x, cos, sin), "rope_i(x, cos[:, None], sin[:, None])";
            rotary_emb::rope_thd(x = any([1, 3, 2, 2]), cos = any([3, 1]), sin = any([3, 1])) =>
                rotary_emb::rope_thd(x, cos, sin), "rope(x, cos[:, None], sin[:, None])";
        }
    }
}

fn losses() -> Vec<Case> {
    cases! {
        Floats => {
            loss::nll(x = any([4, 3]), y = index([4], 3)) => loss::nll(x, y), "F.nll_loss(x, y)";
            loss::cross_entropy(x = any([4, 3]), y = index([4], 3)) => loss::cross_entropy(x, y),
                "F.cross_entropy(x, y)";
            loss::mse(x = any([2, 3]), y = any([2, 3])) => loss::mse(x, y), "F.mse_loss(x, y)";
            loss::l1(x = any([2, 3]), y = any([2, 3])) => loss::l1(x, y), "F.l1_loss(x, y)";
            loss::huber(x = any([2, 4]), y = any([2, 4])) => loss::huber(x, y, 0.9),
                "F.huber_loss(x, y, delta=0.9)";
            loss::binary_cross_entropy_with_logit(x = any([2, 3]), y = fraction([2, 3])) =>
                loss::binary_cross_entropy_with_logit(x, y),
                "F.binary_cross_entropy_with_logits(x, y)";
        }
    }
}
