//! Content that the page holds compressed, and that the browser inflates.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use maud::{Markup, html};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The script puts the markup in this element's place.
pub fn markup(content: Markup) -> Markup {
    html! { template data-markup=(deflated(content.into_string().as_bytes())) {} }
}

pub fn json(data: &impl Serialize) -> String {
    deflated(&serde_json::to_vec(data).expect("the page's data has only strings as keys"))
}

fn deflated(bytes: &[u8]) -> String {
    // Higher levels take twice as long for a tenth less, and a report is written after its time limit.
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(3));
    STANDARD.encode(encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail"))
}

/// As a content security policy names the one script that may run.
pub fn digest(script: &str) -> String {
    format!("sha256-{}", STANDARD.encode(Sha256::digest(script)))
}
