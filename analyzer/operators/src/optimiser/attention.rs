//! Attention that is written out and becomes one kernel, and the embeddings before it.

use tensorproof_ir::graph::Node;

use super::normalisation::read_by_normalisation;
use crate::prelude::*;

/// The last opset in which attention is recognised with a mask that is added, and with one that a Where applies.
const LAST_WITH_SUM: i64 = 12;
const LAST_WITH_CHOICE: i64 = 13;

/// What the kernel adds to a score that a Where hides.
const DEFAULT_PENALTY: f64 = -10000.0;
/// A divisor is taken for the root of the head's size if it is this near, which allows for `float16`.
const ROOT_TOLERANCE: f64 = 2e-3;

/// The embeddings and the normalisation before an Attention become one kernel, which takes no index from the end.
pub fn after_embeddings(cx: &mut Cx, normalised: &Tensor) {
    let mut waiting = Vec::from_iter(read_by_normalisation(cx, normalised).map(|sum| (sum, 0)));
    while let Some((addend, depth)) = waiting.pop() {
        match cx.maker(&addend) {
            Some(sum) if sum.operator == "Add" && depth < 2 => {
                waiting.extend(sum.inputs.into_iter().map(|addend| (addend, depth + 1)));
            }
            Some(rows) if rows.operator == "Gather" && cx.range_of(&rows.inputs[1]).low() < 0.0 => {
                let harm = "fuse the embeddings before this node into a kernel that refuses negative ids";
                cx.optimiser_may(&rows.inputs[1], harm);
            }
            _ => {}
        }
    }
}

/// The operand of a Softmax, as scores under a padding mask.
struct Masked {
    scores: Tensor,
    /// 1 for a token and 0 for padding, by item and key.
    mask: Tensor,
    /// What the kernel adds to the scores of padding.
    penalty: f64,
    is_added: bool,
}

impl Masked {
    fn of(cx: &Cx, logits: &Tensor) -> Option<Self> {
        let maker = cx.source(logits).filter(|_| logits.rank() == 4 && cx.opset <= LAST_WITH_CHOICE)?;
        match (maker.operator.as_str(), &maker.inputs[..]) {
            ("Add", [a, b]) if cx.opset <= LAST_WITH_SUM => Self::added(cx, a, b).or_else(|| Self::added(cx, b, a)),
            ("Where", [is_padding, hidden, scores]) if cx.is_fixed(hidden) && cx.range_of(hidden).minus_infinity => {
                let mask = cx.made_by(is_padding, "Equal")?.into_iter().next()?;
                let is_padding = mask.dtype.is_float() && mask.rank() == 2 && !cx.is_fixed(&mask);
                is_padding.then(|| Self { scores: scores.clone(), mask, penalty: DEFAULT_PENALTY, is_added: false })
            }
            _ => None,
        }
    }

    /// `scores + (1 - mask) * penalty`.
    fn added(cx: &Cx, scores: &Tensor, bias: &Tensor) -> Option<Self> {
        let is_by_key = !cx.is_fixed(bias) && bias.rank() == 4 && bias.shape[1..3] == [Size::ONE, Size::ONE];
        let factors = cx.made_by(bias, "Mul").filter(|_| is_by_key)?;
        let [_, mask] = factors.iter().find_map(|factor| cx.made_by(factor, "Sub"))?.try_into().ok()?;
        let penalty = factors.iter().find_map(|factor| cx.scalar(factor))?;
        Some(Self { scores: scores.clone(), mask, penalty, is_added: true })
    }

    /// Whether the kernel hides the same keys. It truncates the mask, asks only whether that is positive, and ignores
    /// a mask of one column.
    fn is_read_rightly(&self, cx: &Cx, keys: &Size) -> bool {
        let (range, mut forms) = (cx.range_of(&self.mask), vec![self.mask.clone()]);
        forms.extend(cx.makers(&self.mask, &["Cast"]).filter_map(|maker| {
            matches!(maker.operator.as_str(), "Cast" | "Unsqueeze").then(|| maker.inputs[0].clone())
        }));
        let is_whole = |form: &Tensor| {
            !form.dtype.is_float()
                || cx.members(form).is_some_and(|members| members.iter().all(|value| value.to_f64().fract() == 0.0))
        };
        range.low() >= 0.0
            && range.high() <= 1.0
            && (range.low() == 1.0 || forms.iter().any(is_whole))
            && self.mask.shape.last().is_some_and(|length| cx.proves(&length.equals(keys)))
    }

    /// The ratio of the kernel's scores to these, since it divides by the true root of the head's size.
    fn gain(&self, cx: &Cx) -> Option<f64> {
        let queries =
            cx.source_past(&self.scores, &["Div"]).filter(|maker| maker.operator == "MatMul")?.inputs.remove(0);
        let [_, divisor] = cx.made_by(if self.is_added { &self.scores } else { &queries }, "Div")?.try_into().ok()?;
        let features = queries.shape.last()?.as_usize()?;
        let gain = cx.scalar(&divisor)? / (features as f64).sqrt();
        (divisor.dtype.format()?.unit_roundoff()..ROOT_TOLERANCE).contains(&(gain - 1.0).abs()).then_some(gain)
    }
}

/// The operand of a Softmax in either form, if the fused kernel would compute another.
pub fn read_by_softmax(cx: &mut Cx) -> Result<Option<Tensor>> {
    let logits = cx.input(0)?;
    let Some(masked) = Masked::of(cx, &logits).filter(|masked| masked.scores.shape == logits.shape) else {
        return Ok(None);
    };
    let gain = masked.gain(cx);
    // In place of `-inf`, the penalty leaves a weight of 0 only if it is far larger than the scores.
    let hides_as_well = masked.is_added || cx.range_of(&masked.scores).magnitude() < 0.4 * masked.penalty.abs();
    if gain.is_none() && hides_as_well && masked.is_read_rightly(cx, &logits.shape[3]) {
        return Ok(None);
    }
    let ends = [masked.penalty.min(0.0), masked.penalty.max(0.0)];
    let penalties = cx.between(&logits.shape, |_| ends.map(|end| Expr::number(logits.dtype, end)).into())?;
    cx.or_kernel(&logits, |i| masked.scores.at(i) * gain.unwrap_or(1.0) + penalties.at(i)).map(Some)
}

/// BERT's attention is recognised where it is written out. This is asked at its Softmax.
pub fn written_out(cx: &mut Cx) -> Result<()> {
    let logits = cx.input(0)?;
    let last = cx.source(&logits).filter(|maker| matches!(maker.operator.as_str(), "Add" | "Where"));
    let Some(last) = last.filter(|_| cx.opset <= LAST_WITH_CHOICE && logits.rank() == 4) else { return Ok(()) };
    let product = |tensor: &Tensor, past: &[&str]| {
        cx.source_past(tensor, past).filter(|maker| maker.operator == "MatMul").map(|maker| maker.inputs[0].clone())
    };
    let projected = |operand: &Tensor| product(&product(operand, &["Div"])?, &["Add", "Div"]);
    let normalised = last.inputs.iter().find_map(projected);
    let Some(normalised) = normalised.filter(|tensor| read_by_normalisation(cx, tensor).is_some()) else {
        return Ok(());
    };
    after_embeddings(cx, &normalised);
    let Some(Masked { scores, mask, is_added, .. }) = Masked::of(cx, &logits) else { return Ok(()) };

    // The fusion removes the product and its scaling without asking who else reads them.
    let mut removed: Vec<_> = cx.makers(&scores, &["Div"]).collect();
    if !is_added {
        removed.extend(removed.last().and_then(|product| cx.source(&product.inputs[0])));
    }
    if removed.iter().filter_map(|maker| cx.node_of(maker)).any(|node| is_shared(cx, node, is_added)) {
        let harm = "fuse this attention, and then not load the model because its scores have another reader: read \
                    them after the mask, or use opset 14";
        cx.optimiser_may(&scores, harm);
    }
    cx.kernel_agrees_if(mask.shape.first().map_or(Cond::TRUE, |items| items.equals(&logits.shape[0])), || {
        "ONNX Runtime's optimiser may fuse this attention into a kernel that needs a mask for each item of the batch"
            .into()
    })
}

/// Whether the node's result, or a copy of it, has two uses. A Shape counts if it is not part of the pattern.
fn is_shared(cx: &Cx, node: &Node, counts_shapes: bool) -> bool {
    let (mut names, mut uses) = (Vec::from_iter(node.outputs.first()), 0);
    while let Some(name) = names.pop() {
        uses += usize::from(cx.scope.returns(name));
        for reader in cx.scope.readers(name) {
            match reader.op_type.as_str() {
                "Cast" | "Dropout" | "Identity" => names.extend(reader.outputs.first()),
                operator => uses += usize::from(counts_shapes || operator != "Shape"),
            }
        }
    }
    uses > 1
}
