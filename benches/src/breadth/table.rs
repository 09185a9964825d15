//! The ops that are timed. Other spellings of one, such as `sum_keepdim`, record the same nodes.
//!
//! A result that would be a view or a constant is copied on both sides, so that each does work.

use fuel_tensor::{
    DType, Device, Module, Result, Tensor,
    nn::{
        self, AttentionConfig, RNN, VarBuilder, encoding, loss, ops, rnn, rotary_emb,
        scaled_dot_product_attention as attend,
    },
    safetensors,
};

use crate::case::{Case, Kind, Operands, cases};

/// The ops whose values differ between the engines.
pub const RANDOM: [&str; 3] = ["rand", "randn", "dropout"];

pub fn all() -> Vec<Case> {
    let families = [elementwise, reductions, layouts, indexing, products, layers, transfers];
    families.into_iter().flat_map(|family| family()).collect()
}

fn elementwise() -> Vec<Case> {
    cases! {
        neg(x: Normal "mn") => x.neg(), "x.neg()";
        abs(x: Normal "mn") => x.abs(), "x.abs()";
        sign(x: Normal "mn") => x.sign(), "x.sign()";
        relu(x: Normal "mn") => x.relu(), "x.relu()";
        floor(x: Normal "mn") => x.floor(), "x.floor()";
        ceil(x: Normal "mn") => x.ceil(), "x.ceil()";
        round(x: Normal "mn") => x.round(), "x.round()";
        trunc(x: Normal "mn") => x.trunc(), "x.trunc()";
        exp(x: Normal "mn") => x.exp(), "x.exp()";
        expm1(x: Normal "mn") => x.expm1(), "x.expm1()";
        sin(x: Normal "mn") => x.sin(), "x.sin()";
        cos(x: Normal "mn") => x.cos(), "x.cos()";
        tanh(x: Normal "mn") => x.tanh(), "x.tanh()";
        erf(x: Normal "mn") => x.erf(), "x.erf()";
        sigmoid(x: Normal "mn") => x.sigmoid(), "x.sigmoid()";
        isnan(x: Normal "mn") => x.isnan(), "x.isnan()";
        isinf(x: Normal "mn") => x.isinf(), "x.isinf()";
        isfinite(x: Normal "mn") => x.isfinite(), "x.isfinite()";
        logical_not(x: Normal "mn") => x.logical_not(), "x.logical_not()";
        sqrt(x: Positive "mn") => x.sqrt(), "x.sqrt()";
        rsqrt(x: Positive "mn") => x.rsqrt(), "x.rsqrt()";
        log(x: Positive "mn") => x.log(), "x.log()";
        log1p(x: Positive "mn") => x.log1p(), "x.log1p()";
        recip(x: Positive "mn") => x.recip(), "x.reciprocal()";
        sqr(x: Normal "mn") => x.sqr(), "x.square()";
        affine(x: Normal "mn") => x.affine(3., 2.), "x * 3 + 2";
        powf(x: Positive "mn") => x.powf(1.7), "x ** 1.7";
        round_to(x: Normal "mn") => x.round_to(1), "x.round(decimals=1)";
        clamp(x: Normal "mn") => x.clamp(0, 1), "x.clamp(0, 1)";
        add(x: Normal "mn", y: Normal "mn") => x + y, "x + y";
        sub(x: Normal "mn", y: Normal "mn") => x - y, "x - y";
        mul(x: Normal "mn", y: Normal "mn") => x * y, "x * y";
        add_row(x: Normal "mn", y: Normal "n") => x + y, "x + y";
        mul_column(x: Normal "mn", y: Normal "m1") => x * y, "x * y";
        div(x: Normal "mn", y: Positive "mn") => x / y, "x / y";
        remainder(x: Normal "mn", y: Constant "mn") => x.remainder(y), "x % y";
        pow(x: Positive "mn", y: Normal "mn") => x.pow(y), "x ** y";
        minimum(x: Normal "mn", y: Normal "mn") => x.minimum(y), "x.minimum(y)";
        maximum(x: Normal "mn", y: Normal "mn") => x.maximum(y), "x.maximum(y)";
        eq(x: Normal "mn", y: Normal "mn") => x.eq(y), "x.eq(y)";
        ne(x: Normal "mn", y: Normal "mn") => x.ne(y), "x.ne(y)";
        lt(x: Normal "mn", y: Normal "mn") => x.lt(y), "x.lt(y)";
        le(x: Normal "mn", y: Normal "mn") => x.le(y), "x.le(y)";
        gt(x: Normal "mn", y: Normal "mn") => x.gt(y), "x.gt(y)";
        ge(x: Normal "mn", y: Normal "mn") => x.ge(y), "x.ge(y)";
        logical_and(x: Mask "mn", y: Mask "mn") => x.logical_and(y), "x.logical_and(y)";
        logical_or(x: Mask "mn", y: Mask "mn") => x.logical_or(y), "x.logical_or(y)";
        logical_xor(x: Mask "mn", y: Mask "mn") => x.logical_xor(y), "x.logical_xor(y)";
        to_f64(x: Normal "mn") => x.to_dtype(DType::F64), "x.double()";
        to_bf16(x: Normal "mn") => x.to_dtype(DType::BF16), "x.bfloat16()";
        to_f16(x: Normal "mn") => x.to_dtype(DType::F16), "x.half()";
        to_i32(x: Normal "mn") => x.to_dtype(DType::I32), "x.int()";
        to_i64(x: Normal "mn") => x.to_dtype(DType::I64), "x.long()";
    }
}

fn reductions() -> Vec<Case> {
    cases! {
        sum(x: Normal "mn") => x.sum(1), "x.sum(1)";
        sum_down(x: Normal "mn") => x.sum(0), "x.sum(0)";
        mean(x: Normal "mn") => x.mean(1), "x.mean(1)";
        min(x: Normal "mn") => x.min(1), "x.amin(1)";
        max(x: Normal "mn") => x.max(1), "x.amax(1)";
        max_down(x: Normal "mn") => x.max(0), "x.amax(0)";
        var(x: Normal "mn") => x.var(1), "x.var(1)";
        var_down(x: Normal "mn") => x.var(0), "x.var(0)";
        argmin(x: Normal "mn") => x.argmin(1), "x.argmin(1)";
        argmax(x: Normal "mn") => x.argmax(1), "x.argmax(1)";
        argmax_down(x: Normal "mn") => x.argmax(0), "x.argmax(0)";
        cumsum(x: Normal "mn") => x.cumsum(1), "x.cumsum(1)";
        cumsum_down(x: Normal "mn") => x.cumsum(0), "x.cumsum(0)";
        log_sum_exp(x: Normal "mn") => x.log_sum_exp(1), "x.logsumexp(1)";
        prod(x: Positive "mn") => x.prod(1), "x.prod(1)";
        sum_all(x: Positive "mn") => x.sum_all(), "x.sum()";
        mean_all(x: Positive "mn") => x.mean_all(), "x.mean()";
        max_all(x: Normal "mn") => x.max_all(), "x.amax()";
        norm(x: Normal "mn") => x.norm(), "x.square().sum().sqrt()";
        sum_channels(x: Normal "bchw") => x.sum((0, 2, 3)), "x.sum((0, 2, 3))";
        any(x: Mask "mn") => x.any(1), "x.any(1)";
        all(x: Mask "mn") => x.all(1), "x.all(1)";
        sort(x: Normal "mn") => Ok(x.sort(1, false)?.0), "x.sort(dim=1, stable=True).values";
        arg_sort(x: Normal "mn") =>
            x.arg_sort(0, true), "x.argsort(dim=0, descending=True, stable=True)";
        topk(x: Normal "mn") => Ok(x.topk(3, 1)?.0), "x.topk(3).values";
    }
}

fn layouts() -> Vec<Case> {
    cases! {
        zeros(x: Constant "mn") => x.zeros_like()?.copy(), "x.new_zeros(x.shape)";
        eye(x: Constant "mn") =>
            Tensor::eye(x.dim(0)?, x.dtype(), x.device()), "torch.eye(len(x))";
        arange(x: Constant "mn") =>
            Tensor::arange(0, x.elem_count() as i64, x.device()), "torch.arange(x.numel())";
        rand(x: Constant "mn") => x.rand_like(0., 1.), "torch.rand(x.shape)";
        randn(x: Constant "mn") => x.randn_like(0., 1.), "torch.randn(x.shape)";
        dropout(x: Normal "mn") => ops::dropout(x, 0.25), "F.dropout(x, 0.25)";
        copy(x: Normal "mn") => x.copy(), "dense(x)";
        reshape(x: Normal "mn") => x.flatten_all()?.copy(), "dense(x).flatten()";
        t(x: Normal "mn") => x.t()?.copy(), "dense(x.mT)";
        permute(x: Normal "bchw") =>
            x.permute((0, 2, 3, 1))?.copy(), "dense(x.permute(0, 2, 3, 1))";
        narrow(x: Normal "mn") =>
            x.narrow(1, 1, x.dim(1)? / 2)?.copy(), "dense(x.narrow(1, 1, x.shape[1] // 2))";
        get_on_dim(x: Normal "bchw") => x.get_on_dim(1, 2)?.copy(), "dense(x.select(1, 2))";
        unfold(x: Normal "mn") => x.unfold(1, 3, 2)?.copy(), "dense(x.unfold(1, 3, 2))";
        expand(x: Normal "mn") => x.broadcast_left(2)?.copy(), "dense(x.expand(2, -1, -1))";
        cat(x: Normal "mn", y: Normal "mn") => Tensor::cat(&[x, y], 1), "torch.cat([x, y], 1)";
        stack(x: Normal "mn", y: Normal "mn") =>
            Tensor::stack(&[x, y], 2), "torch.stack([x, y], 2)";
        repeat(x: Normal "mn") => x.repeat((2, 1)), "x.repeat(2, 1)";
        repeat_interleave(x: Normal "mn") =>
            x.repeat_interleave(2, 1), "x.repeat_interleave(2, 1)";
        flip(x: Normal "mn") => x.flip(&[1]), "x.flip(1)";
        roll(x: Normal "mn") => x.roll(2, 1), "x.roll(2, 1)";
        pad_with_zeros(x: Normal "mn") => x.pad_with_zeros(1, 1, 2), "F.pad(x, (1, 2))";
        pad_with_same(x: Normal "mn") =>
            x.pad_with_same(1, 2, 1), "F.pad(x, (2, 1), 'replicate')";
        pad_with_reflection(x: Normal "mn") =>
            x.pad_with_reflection(1, 2, 1), "F.pad(x, (2, 1), 'reflect')";
        pixel_shuffle(x: Normal "bchw") => ops::pixel_shuffle(x, 2), "F.pixel_shuffle(x, 2)";
        pixel_unshuffle(x: Normal "bchw") =>
            ops::pixel_unshuffle(x, 2), "F.pixel_unshuffle(x, 2)";
    }
}

fn indexing() -> Vec<Case> {
    cases! {
        gather(x: Normal "mn", at: Index('n') "mn") => x.gather(at, 1), "x.gather(1, at)";
        index_select(x: Normal "mn", at: Index('n') "n") =>
            x.index_select(at, 1), "x.index_select(1, at)";
        embedding(x: Normal "mn", at: Index('m') "m") => x.embedding(at), "F.embedding(at, x)";
        scatter(x: Normal "mn", at: Index('n') "m1", y: Normal "m1") =>
            x.scatter(at, y, 1), "x.scatter(1, at, y)";
        scatter_add(x: Normal "mn", y: Normal "mn", at: Index('n') "mn") =>
            x.scatter_add(at, y, 1), "x.scatter_add(1, at, y)";
        index_add(x: Normal "mn", y: Normal "mn", at: Index('m') "m") =>
            x.index_add(at, y, 0), "x.index_add(0, at, y)";
        slice_scatter(x: Normal "mn", y: Normal "2n") =>
            x.slice_scatter(y, 0, 1), "x.slice_scatter(y, 0, 1, 3)";
        where_cond(x: Normal "mn", y: Normal "mn", m: Mask "mn") =>
            m.where_cond(x, y), "torch.where(m, x, y)";
        masked_fill(x: Normal "mn", m: Mask "mn") => x.masked_fill(m, 1), "x.masked_fill(m, 1)";
        masked_select(x: Normal "mn", m: Mask "mn") => x.masked_select(m), "x.masked_select(m)";
        nonzero(m: Mask "mn") => m.nonzero(), "m.nonzero()";
        tril(x: Normal "mn") => x.tril(0), "x.tril()";
        one_hot(at: Index('9') "mb") =>
            encoding::one_hot(at.clone(), 64, 1i64, 0), "F.one_hot(at, 64)";
    }
}

fn products() -> Vec<Case> {
    cases! {
        matmul(x: Normal "pq", y: Normal "qr") => x.matmul(y), "x @ y";
        matmul_batched(x: Normal "b4td", y: Normal "b4dt") => x.matmul(y), "x @ y";
        dot(x: Positive "mn", y: Positive "mn") =>
            x.flatten_all()?.dot(&y.flatten_all()?), "x.flatten().dot(y.flatten())";
        mv(x: Normal "mn", y: Normal "n") => x.mv(y), "x.mv(y)";
        einsum(x: Normal "bpq", y: Normal "brq") =>
            Tensor::einsum("bpq,brq->brp", &[x, y]), "torch.einsum('bpq,brq->brp', x, y)";
        linear(x: Normal "pq", w: Normal "rq", b: Normal "r") =>
            nn::Linear::new(w.clone(), Some(b.clone())).forward(x), "F.linear(x, w, b)";
        conv1d(x: Normal "bcm", w: Normal "kc5") =>
            x.conv1d(w, 2, 1, 1, 1), "F.conv1d(x, w, padding=2)";
        conv2d(x: Normal "bchw", w: Normal "kc33") =>
            x.conv2d(w, 1, 1, 1, 1), "F.conv2d(x, w, padding=1)";
        conv2d_strided(x: Normal "bchw", w: Normal "kc33") =>
            x.conv2d(w, 1, 2, 1, 1), "F.conv2d(x, w, padding=1, stride=2)";
        conv2d_depthwise(x: Normal "bchw", w: Normal "c133") =>
            x.conv2d(w, 1, 1, 1, w.dim(0)?), "F.conv2d(x, w, padding=1, groups=len(w))";
        conv_transpose1d(x: Normal "bcm", w: Normal "ck4") =>
            x.conv_transpose1d(w, 1, 0, 2, 1, 1), "F.conv_transpose1d(x, w, padding=1, stride=2)";
        conv_transpose2d(x: Normal "bchw", w: Normal "ck44") =>
            x.conv_transpose2d(w, 1, 0, 2, 1), "F.conv_transpose2d(x, w, padding=1, stride=2)";
        avg_pool1d(x: Normal "bcm") => x.avg_pool1d(3, 2, 1), "F.avg_pool1d(x, 3, 2, 1)";
        max_pool1d(x: Normal "bcm") => x.max_pool1d(3, 1, 1), "F.max_pool1d(x, 3, 1, 1)";
        avg_pool2d(x: Normal "bchw") => x.avg_pool2d(2), "F.avg_pool2d(x, 2)";
        max_pool2d(x: Normal "bchw") =>
            x.max_pool2d_with_padding(3, 2, 1), "F.max_pool2d(x, 3, 2, 1)";
        adaptive_avg_pool2d(x: Normal "bchw") =>
            x.adaptive_avg_pool2d(5), "F.adaptive_avg_pool2d(x, 5)";
        adaptive_max_pool2d(x: Normal "bchw") =>
            x.adaptive_max_pool2d(5), "F.adaptive_max_pool2d(x, 5)";
        upsample_nearest2d(x: Normal "bchw") =>
            x.upsample_nearest2d(2 * x.dim(2)?, 2 * x.dim(3)?),
            "F.interpolate(x, scale_factor=2)";
        upsample_bilinear2d(x: Normal "bchw") =>
            x.upsample_bilinear2d_with_scale(2., 2., false),
            "F.interpolate(x, scale_factor=2, mode='bilinear')";
    }
}

fn layers() -> Vec<Case> {
    cases! {
        silu(x: Normal "mn") => x.silu(), "F.silu(x)";
        gelu(x: Normal "mn") => x.gelu(), "F.gelu(x, approximate='tanh')";
        gelu_erf(x: Normal "mn") => x.gelu_erf(), "F.gelu(x)";
        elu(x: Normal "mn") => x.elu(0.5), "F.elu(x, 0.5)";
        leaky_relu(x: Normal "mn") => ops::leaky_relu(x, 0.1), "F.leaky_relu(x, 0.1)";
        selu(x: Normal "mn") => ops::selu(x, 1.673_263_2, 1.050_701), "F.selu(x)";
        relu6(x: Normal "mn") => ops::relu6(x), "F.relu6(x)";
        hard_sigmoid(x: Normal "mn") => ops::hard_sigmoid(x), "F.hardsigmoid(x)";
        hard_swish(x: Normal "mn") => ops::hard_swish(x), "F.hardswish(x)";
        softplus(x: Normal "mn") => ops::softplus(x), "F.softplus(x)";
        mish(x: Normal "mn") => ops::mish(x), "F.mish(x)";
        swiglu(x: Normal "mn") => ops::swiglu(x), "swiglu(*x.chunk(2, 1))";
        softmax(x: Normal "mn") => ops::softmax(x, 1), "x.softmax(1)";
        softmax_down(x: Normal "mn") => ops::softmax(x, 0), "x.softmax(0)";
        log_softmax(x: Normal "mn") => ops::log_softmax(x, 1), "x.log_softmax(1)";
        prelu(x: Normal "bchw", w: Normal "c") =>
            nn::PReLU::new(w.clone(), false).forward(x), "F.prelu(x, w)";
        layer_norm(x: Normal "mn", w: Normal "n", b: Normal "n") =>
            ops::layer_norm(x, w, b, 1e-5), "F.layer_norm(x, w.shape, w, b)";
        rms_norm(x: Normal "mn", w: Normal "n") =>
            ops::rms_norm(x, w, 1e-5), "F.rms_norm(x, w.shape, w, 1e-5)";
        group_norm(x: Normal "bchw", w: Normal "c", b: Normal "c") =>
            nn::GroupNorm::new(w.clone(), b.clone(), w.dim(0)?, 2, 1e-5)?.forward(x),
            "F.group_norm(x, 2, w, b)";
        batch_norm(x: Normal "bchw", w: Normal "c", b: Normal "c", m: Constant "c", v: Constant "c") =>
            x.apply_t(&batch_norm([m, v, w, b])?, false), "F.batch_norm(x, m, v, w, b)";
        batch_norm_training(x: Normal "bchw", w: Normal "c", b: Normal "c", m: Constant "c", v: Constant "c") =>
            x.apply_t(&batch_norm([m, v, w, b])?, true), "F.batch_norm(x, m, v, w, b, True)";
        lstm(x: Normal "pq", h: Normal "pr", wi: Normal "Lq", wh: Normal "Lr", b: Normal "L") =>
            nn::lstm(x.dim(1)?, h.dim(1)?, Default::default(), recurrent([wi, wh, b, b]))?
                .step(x, &rnn::LSTMState::new(h.clone(), h.clone())).map(|state| state.h),
            "torch.lstm_cell(x, (h, h), wi, wh, b, b)[0]";
        gru(x: Normal "pq", h: Normal "pr", wi: Normal "Gq", wh: Normal "Gr", b: Normal "G") =>
            nn::gru(x.dim(1)?, h.dim(1)?, Default::default(), recurrent([wi, wh, b, b]))?
                .step(x, &rnn::GRUState { h: h.clone() }).map(|state| state.h),
            "torch.gru_cell(x, h, wi, wh, b, b)";
        attention(q: Normal "b4td", k: Normal "b4td", v: Normal "b4td") =>
            attend(q, k, v, AttentionConfig::default()),
            "F.scaled_dot_product_attention(q, k, v)";
        attention_causal(q: Normal "b4td", k: Normal "b4td", v: Normal "b4td") =>
            attend(q, k, v, AttentionConfig { causal: true, ..Default::default() }),
            "F.scaled_dot_product_attention(q, k, v, is_causal=True)";
        rope(x: Normal "b4td", cos: Constant "tD", sin: Constant "tD") =>
            rotary_emb::rope(x, cos, sin), "rope(x, cos, sin)";
        rope_i(x: Normal "b4td", cos: Constant "tD", sin: Constant "tD") =>
            rotary_emb::rope_i(x, cos, sin), "rope_i(x, cos, sin)";
        nll(x: Normal "mn", y: Index('n') "m") => loss::nll(x, y), "F.nll_loss(x, y)";
        cross_entropy(x: Normal "mn", y: Index('n') "m") =>
            loss::cross_entropy(x, y), "F.cross_entropy(x, y)";
        mse(x: Normal "mn", y: Normal "mn") => loss::mse(x, y), "F.mse_loss(x, y)";
        l1(x: Normal "mn", y: Normal "mn") => loss::l1(x, y), "F.l1_loss(x, y)";
        huber(x: Normal "mn", y: Normal "mn") =>
            loss::huber(x, y, 0.9), "F.huber_loss(x, y, delta=0.9)";
        binary_cross_entropy(x: Normal "mn", y: Constant "mn") =>
            loss::binary_cross_entropy_with_logit(x, y),
            "F.binary_cross_entropy_with_logits(x, y)";
    }
}

fn transfers() -> Vec<Case> {
    let case = |op, fuel: fn(&Operands) -> Result<Tensor>, torch| Case {
        op,
        inputs: vec![("x", Kind::Constant, "mn")],
        fuel,
        torch,
    };
    vec![
        case(
            "upload",
            |it| Tensor::from_slice(&it.host, it.tensors[0].shape(), &Device::Cpu),
            "torch.tensor(host)",
        ),
        case(
            "read_back",
            |it| {
                let x = &it.tensors[0];
                Tensor::from_vec(x.flatten_all()?.to_vec1::<f32>()?, x.shape(), x.device())
            },
            "torch.from_numpy(dense(x).numpy())",
        ),
        case(
            "load_safetensors",
            |it| Ok(safetensors::load(&it.file, &Device::Cpu)?["x"].clone()),
            "load_file(file)['x'].clone()",
        ),
    ]
}

fn batch_norm(vectors: [&Tensor; 4]) -> Result<nn::BatchNorm> {
    let [mean, variance, weight, bias] = vectors.map(Tensor::clone);
    nn::BatchNorm::new(mean.dim(0)?, mean, variance, weight, bias, 1e-5)
}

fn recurrent(weights: [&Tensor; 4]) -> VarBuilder<'static> {
    let names = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"].map(String::from);
    let named = names.into_iter().zip(weights.map(Tensor::clone)).collect();
    VarBuilder::from_tensors(named, DType::F32, &Device::Cpu)
}
