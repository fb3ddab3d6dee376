use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, FoldOp, Index, LookupMode, Plan, TensorId};

use super::*;

/// A convolution along one axis, with a window of 3, a stride of 2 and `pad` on each side.
fn convolution(plan: &mut Plan, pad: i32, guarded: bool, extra_outputs: i32) -> TensorId {
    let (batch, length) = (Size::named("batch"), Size::named("length"));
    let input = plan.push(DType::F32, vec![batch.clone(), length.clone()], Definition::Input("x".into()), None);
    let index = Index::new(2);
    let sum = index.fold_where(FoldOp::Sum, &[3.into()], false, |k| {
        let position = &index[1] * 2 + &k[0] - pad;
        (if guarded { position.indexes(&length) } else { Cond::TRUE }, input.at(&[index[0].clone(), position]))
    });
    let outputs = (length + 2 * pad - 3).div_floor(2) + 1 + extra_outputs;
    plan.push(DType::F32, vec![batch, outputs], Definition::Map(sum), None).id
}

fn dims(longest: Option<i128>) -> Facts {
    let mut facts = Facts::default();
    facts.restrict(&Symbol::named("batch"), Interval::new(1, 8));
    facts.restrict(&Symbol::named("length"), Interval::between(Some(3), longest));
    facts
}

fn prove(plan: &Plan, step: TensorId, facts: Facts, index_bits: u32) -> LayerProof {
    prove_layers(
        &[LayerJob { steps: vec![plan[step].clone()], facts }],
        index_bits,
        &ProofCache::default(),
        &Deadline::default(),
    )
    .remove(0)
}

fn open_rules(proof: &LayerProof) -> Vec<Rule> {
    proof.checks.iter().filter(|check| !check.proved).map(|check| check.rule).collect()
}

#[test]
fn an_off_by_one_or_a_missing_guard_is_reported() {
    for (pad, guarded, extra, safe) in
        [(0, false, 0, true), (0, false, 1, false), (1, true, 0, true), (1, false, 0, false)]
    {
        let mut plan = Plan::default();
        let step = convolution(&mut plan, pad, guarded, extra);
        let proof = prove(&plan, step, dims(None), 64);
        assert_eq!(open_rules(&proof), if safe { vec![] } else { vec![Rule::Bounds] }, "{proof:?}");
        assert_eq!(dims(None).smallest_model(&!proof.checks[0].cond.clone(), &[]).is_none(), safe);
        assert_eq!(proof.invariants[2], "loop i2: i2 >= 0 and i2 <= 3");
    }
}

#[test]
fn a_reshape_needs_its_requirement() {
    let (mut plan, length) = (Plan::default(), Size::named("length"));
    let input = plan.push(DType::F32, vec![length.clone()], Definition::Input("x".into()), None);
    let pairs = plan.push(DType::F32, vec![length.div_floor(2), 2.into()], Definition::Reshape(input), None).id;
    let jobs = [dims(None), dims(None).with(&length.is_multiple_of(2))]
        .map(|facts| LayerJob { steps: vec![plan[pairs].clone()], facts });
    let proofs = prove_layers(&jobs, 64, &ProofCache::default(), &Deadline::default());
    assert_eq!(proofs.iter().map(open_rules).collect::<Vec<_>>(), [vec![Rule::Bounds], vec![]]);
}

#[test]
fn narrow_indices_limit_the_sizes() {
    let mut plan = Plan::default();
    let step = convolution(&mut plan, 1, true, 0);
    assert_eq!(open_rules(&prove(&plan, step, dims(Some((1 << 28) - 1)), 32)), []);
    assert_eq!(open_rules(&prove(&plan, step, dims(Some(1 << 28)), 32)), [Rule::IntOverflow]);
}

#[test]
fn a_clamped_lookup_needs_an_element() {
    let (mut plan, rows, index) = (Plan::default(), Size::named("rows"), Index::new(0));
    let table = plan.push(DType::I64, vec![rows.clone()], Definition::Input("table".into()), None);
    let key = plan.push(DType::I64, vec![], Definition::Input("key".into()), None);
    let read = index.lookup(key.at(&[]), &rows, LookupMode::Clamp, |row| table.at(std::slice::from_ref(row)));
    let step = plan.push(DType::I64, vec![], Definition::Map(read), None).id;
    assert_eq!(open_rules(&prove(&plan, step, Facts::default().with(&rows.above(0)), 64)), []);
    assert_eq!(open_rules(&prove(&plan, step, Facts::default(), 64)), [Rule::Bounds]);
}

#[test]
fn a_loop_that_stops_early_leaves_elements_unwritten() {
    let mut plan = Plan::default();
    let step = convolution(&mut plan, 0, false, 0);
    let (mut nest, _) = Nest::lower(&plan[step]).unwrap();
    let Op::Loop { extent, .. } = &mut nest.body[0] else { panic!("{nest:?}") };
    *extent = &*extent - 1;
    assert_eq!(open_rules(&prove_nest(&nest, &dims(None), 64)), [Rule::Uninit]);
}

#[test]
fn equal_layers_share_one_proof_and_late_ones_have_none() {
    let mut plan = Plan::default();
    let steps = [(); 2].map(|()| convolution(&mut plan, 1, true, 0));
    let jobs = steps.map(|step| LayerJob { steps: vec![plan[step].clone()], facts: dims(None) });
    let (cache, deadline) = (ProofCache::default(), Deadline::default());
    let proofs = prove_layers(&jobs, 64, &cache, &deadline);
    assert!(Arc::ptr_eq(&proofs[0].invariants, &proofs[1].invariants));
    deadline.cancel();
    assert!(prove_layers(&jobs, 64, &ProofCache::default(), &deadline)[0].checks.iter().all(|check| !check.proved));
}

#[test]
fn a_proof_is_reused_unless_it_rests_on_a_limit_that_changed() {
    let (mut plan, cache, deadline) = (Plan::default(), ProofCache::default(), Deadline::default());
    let step = convolution(&mut plan, 1, true, 0);
    let prove = |longest, index_bits| {
        let job = LayerJob { steps: vec![plan[step].clone()], facts: dims(Some(longest)) };
        prove_layers(&[job], index_bits, &cache, &deadline).remove(0)
    };
    assert!(Arc::ptr_eq(&prove(100, 64).invariants, &prove(200, 64).invariants));
    let first = prove(100, 32);
    assert!(Arc::ptr_eq(&first.invariants, &prove(100, 32).invariants));
    assert_eq!(
        [first, prove(1 << 28, 32), prove(100, 8)].map(|proof| open_rules(&proof).is_empty()),
        [true, false, false]
    );
}
