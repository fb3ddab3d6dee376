//! `independent_along`, `causal_along` and `ignores`.

use tensorproof_ir::contract::{Dependence, Entry};
use tensorproof_ir::graph::Model;

use crate::field::{Field, Resolved};
use crate::names::Names;

/// Each key takes one name or a list of them.
pub fn read([independent, causal, ignores]: [Option<Field>; 3], model: &Model) -> Resolved<Vec<Entry<Dependence>>> {
    let (dims, inputs) = (Names::dims(model), Names::inputs(model));
    let keys = [
        (independent, &dims, Dependence::IndependentAlong as fn(_) -> _),
        (causal, &dims, Dependence::CausalAlong),
        (ignores, &inputs, Dependence::Ignores),
    ];
    let mut promises = Vec::new();
    for (field, names, promise) in keys {
        for item in field.iter().flat_map(Field::items) {
            let name = item.text()?;
            if !names.contains(name) {
                return Err(names.unknown(name, &item));
            }
            let promise = promise(name.to_owned());
            // It would hold of any model, and so seem to have been proved of this one.
            if promise.varied_inputs(&model.graph).is_empty() {
                let axes = promise.extents(&model.graph);
                return Err(item
                    .error(format!("no other input has the axes of `{name}`, which are {axes:?}, so it masks nothing"))
                    .with_help("give the mask and the inputs that it masks the same names for their dims"));
            }
            promises.push(item.entry(promise));
        }
    }
    Ok(promises)
}
