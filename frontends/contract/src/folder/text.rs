//! What a folder states of tokens, masks and the cache of a decoder.

use tensorproof_domains::Interval;
use tensorproof_domains::size::Size;
use tensorproof_ir::Scalar;

use super::configuration::{Configuration, GENAI, MODEL, SENTENCES, TOKENIZER};
use super::{Defaults, Reason};

const CACHE: &str = "past_key_values.*";
const MASKS: [&str; 3] = ["attention_mask", "encoder_attention_mask", "decoder_attention_mask"];
const POSITION_KEYS: [&str; 3] = ["max_target_positions", "max_position_embeddings", "n_positions"];
/// Where the settings of the part that reads tokens may be.
const SECTIONS: [&str; 3] = ["", "text_config.", "decoder."];

pub fn state(defaults: &mut Defaults, configuration: &Configuration) {
    let Some((tokens, reason)) = vocabulary(configuration) else { return };
    defaults.values("input_ids", below(tokens), &reason);
    let (tokens, reason) = configuration.count(&[(MODEL, "decoder_vocab_size")]).unwrap_or((tokens, reason));
    defaults.values("decoder_input_ids", below(tokens), &reason);
    if let Some((types, reason)) = of_model(configuration, &["type_vocab_size"]) {
        defaults.values("token_type_ids", below(types), &reason);
    }
    if configuration.get(&[(GENAI, "model.decoder")]).is_some() {
        generation(defaults, configuration);
    }
    MASKS.into_iter().for_each(|name| mask(defaults, name));
    lengths(defaults, longest(configuration));
    if let Some((longest, reason)) = of_model(configuration, &["max_source_positions"]) {
        let encoded = defaults.shape("encoder_hidden_states").map(|[_, length, _]| length);
        let cached = defaults.shape("past_key_values.*.encoder.*").map(|[_, _, length, _]| length);
        encoded.iter().chain(&cached).for_each(|length| defaults.sizes(length, Interval::new(1, longest), &reason));
    }
}

fn below(count: i128) -> (Scalar, Scalar) {
    (Scalar::Int(0), Scalar::Int(count - 1))
}

fn of_model(configuration: &Configuration, keys: &[&str]) -> Option<(i128, Reason)> {
    let mut paths = SECTIONS.iter().flat_map(|section| keys.iter().map(move |key| format!("{section}{key}")));
    paths.find_map(|path| configuration.count(&[(MODEL, &path)]))
}

/// A tokenizer that was given more tokens than the model sends them all the same.
fn vocabulary(configuration: &Configuration) -> Option<(i128, Reason)> {
    let stated = of_model(configuration, &["vocab_size"]).or(configuration.count(&[(GENAI, "model.vocab_size")]))?;
    let added = configuration.get(&[(TOKENIZER, "added_tokens_decoder")]).and_then(|setting| {
        let last = setting.value.as_object()?.keys().filter_map(|id| id.parse::<u32>().ok()).max()?;
        Some((i128::from(last) + 1, setting.reason_that(&format!("the added token {last}"))))
    });
    Some(added.filter(|(count, _)| *count > stated.0).unwrap_or(stated))
}

/// The stricter of the tokenizer's limit and the model's.
fn longest(configuration: &Configuration) -> Option<(i128, Reason)> {
    let limits = [
        configuration.count(&[(TOKENIZER, "model_max_length"), (TOKENIZER, "max_len")]),
        of_model(configuration, &POSITION_KEYS).or(configuration.count(&[(GENAI, "model.context_length")])),
    ];
    let strictest = limits.into_iter().flatten().min_by_key(|(length, _)| *length);
    strictest.or(configuration.count(&[(SENTENCES, "max_seq_length")]))
}

fn mask(defaults: &mut Defaults, name: &str) {
    let is_free = !defaults.contract.inputs.contains_key(name) && defaults.shape::<2>(name).is_some();
    let reason = if is_free { "a tokenizer's mask, with a 1 in every row" } else { "a tokenizer's mask" };
    if defaults.shape::<2>(name).is_some() {
        defaults.values(name, below(2), &reason.into());
    }
    if let Some(entry) = defaults.contract.inputs.get_mut(name).filter(|_| is_free) {
        entry.value.nonzero_along = Some(1);
    }
}

/// How ONNX Runtime GenAI drives its exports.
fn generation(defaults: &mut Defaults, configuration: &Configuration) {
    let Some([batch, _, _, width]) = defaults.shape(CACHE) else { return };
    if let Some((size, reason)) = configuration.count(&[(GENAI, "model.decoder.head_size")]) {
        defaults.sizes(&width, Interval::point(size), &reason);
    }
    let alone = Reason::from("GenAI runs one sequence, without padding, unless search.batch_size says otherwise");
    let (sequences, reason) = configuration.count(&[(GENAI, "search.batch_size")]).unwrap_or((1, alone));
    if sequences == 1 && !defaults.given.contains(&batch) {
        defaults.values("attention_mask", (Scalar::Int(1), Scalar::Int(1)), &reason);
    }
    defaults.sizes(&batch, Interval::point(sequences), &reason);
}

fn lengths(defaults: &mut Defaults, longest: Option<(i128, Reason)>) {
    let Some([batch, new]) = defaults.shape("input_ids") else { return };
    let past = defaults.shape(CACHE).map(|[_, _, past, _]| past);
    let total = past.as_ref().map_or(new.clone(), |past| past + &new);
    let masked = defaults.shape("attention_mask").map(|[_, length]| length);
    for (name, length) in [("attention_mask", &total), ("token_type_ids", &new), ("position_ids", &new)] {
        // A mask whose length has the name of the new tokens' can hardly be meant to rule out a cache.
        let Some([rows, columns]) = defaults.shape(name).filter(|[_, columns]| past.is_none() || *columns != new)
        else {
            continue;
        };
        let reason = Reason::from(&*format!("{name} has an entry for each token"));
        defaults.relation(rows.equals(&batch), &reason);
        defaults.relation(columns.equals(length), &reason);
    }
    let Some((longest, reason)) = longest else {
        return past
            .iter()
            .for_each(|past| defaults.sizes(past, Interval::at_least(0), &"a cache starts empty".into()));
    };
    let others =
        ["decoder_input_ids", "encoder_attention_mask"].map(|name| defaults.shape(name).map(|[_, second]| second));
    for length in [Some(new), masked.clone()].into_iter().chain(others).flatten() {
        defaults.sizes(&length, Interval::new(1, longest), &reason);
    }
    if let Some(past) = past {
        defaults.sizes(&past, Interval::new(0, longest - 1), &reason);
        let is_implied = masked.as_ref().and_then(Size::as_symbol).is_some_and(|dim| !total.mentions(dim));
        if !is_implied && total.symbols().into_iter().all(|dim| !defaults.given.contains(&dim.into())) {
            defaults.relation(total.at_most(longest), &reason);
        }
    }
    defaults.values("position_ids", below(longest), &reason);
}
