//! `[target]`, `[random]` and `[[waive]]`.

use tensorproof_ir::Rule;
use tensorproof_ir::contract::{Entry, Int8, Runtime, Target, Waiver};

use crate::field::{Field, Resolved};
use crate::keys;
use crate::names::Names;
use crate::suggestion::suggestion;

pub fn target(table: &Field) -> Resolved<Target> {
    let [runtime, int8, index_bits, memory, accumulate, flush_subnormals] = table.keys(keys::TARGET)?;
    let mut target = Target::default();
    if let Some(runtime) = runtime {
        target.runtime = Runtime::from_name(runtime.text()?)
            .ok_or_else(|| runtime.error(r#"`runtime` must be "onnxruntime" or "standard""#))?;
    }
    if let Some(int8) = int8 {
        target.int8 = match int8.text()? {
            "saturating" => Int8::Saturating,
            "exact" => Int8::Exact,
            _ => return Err(int8.error(r#"`int8` must be "saturating" or "exact""#)),
        };
    }
    if let Some(bits) = index_bits {
        let width = u32::try_from(bits.integer()?).ok().filter(|width| (8..=64).contains(width));
        target.index_bits = width.ok_or_else(|| bits.error("`index_bits` must be from 8 to 64"))?;
    }
    if let Some(memory) = memory {
        target.memory = Some(memory.entry(bytes(&memory)?));
    }
    if let Some(accumulate) = accumulate {
        target.native_accumulation = match accumulate.text()? {
            "native" => true,
            "float32" => false,
            _ => return Err(accumulate.error(r#"`accumulate` must be "float32" or "native""#)),
        };
    }
    if let Some(flush) = flush_subnormals {
        target.flush_subnormals = flush.flag()?;
    }
    Ok(target)
}

fn bytes(field: &Field) -> Resolved<u64> {
    let malformed = || field.error(r#"expected a number of bytes, or a size such as "512 KiB" or "1.5 GB""#);
    let Some(text) = field.as_text() else { return u64::try_from(field.integer()?).map_err(|_| malformed()) };
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit: u64 = match text.trim()[number.len()..].to_lowercase().as_str() {
        "" | "b" => 1,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(malformed()),
    };
    // Decimal arithmetic, because 4.35 * 1000 is below 4350 in floats.
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let digits = format!("{whole}{fraction}").parse::<u64>().ok().zip(10u128.checked_pow(fraction.len() as u32));
    digits
        .and_then(|(digits, scale)| (u128::from(digits) * u128::from(unit) / scale).try_into().ok())
        .ok_or_else(malformed)
}

pub fn noise(table: &Field) -> Resolved<f64> {
    let [max_deviations] = table.keys(keys::RANDOM)?;
    let bound = table.needs("max_deviations", max_deviations)?;
    let deviations = Some(bound.number()?.to_f64()).filter(|deviations| deviations.is_finite() && *deviations > 0.0);
    deviations.ok_or_else(|| bound.error("`max_deviations` must be finite and above 0"))
}

pub fn waivers(list: &Field, nodes: &Names) -> Resolved<Vec<Entry<Waiver>>> {
    let mut waivers = Vec::new();
    for table in list.items() {
        let [rule, node, reason] = table.keys(keys::WAIVER)?;
        let (rule, reason) = (table.needs("rule", rule)?, table.needs("reason", reason)?);
        let (name, text) = (rule.text()?, reason.text()?);
        let rule = Rule::from_name(name).ok_or_else(|| {
            let help = suggestion(name, Rule::ALL.iter().map(|rule| rule.name()));
            rule.error(format!("there is no rule `{name}`")).with_help(help)
        })?;
        if text.trim().is_empty() {
            return Err(reason.error("a waiver must say why the finding is acceptable"));
        }
        let labels = match node {
            Some(node) => nodes.find(node.text()?, &node)?.into_iter().map(Some).collect(),
            None => vec![None],
        };
        let place = table.place();
        let waiver = |node: Option<&str>| Waiver { rule, node: node.map(str::to_owned), reason: text.to_owned() };
        waivers.extend(labels.into_iter().map(|node| Entry { value: waiver(node), place: place.clone() }));
    }
    Ok(waivers)
}
