//! What to say of a name that is not known.

/// The nearest name, or all of them when they are few and none is near.
pub fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 10;
    const NEAR: f64 = 0.6;
    let key = |name: &str| name.chars().take(200).collect::<String>().to_lowercase();
    let (names, wanted): (Vec<_>, _) = (names.into_iter().collect(), key(wanted));
    let likeness = |name: &str| {
        let name = key(name);
        let abbreviates = name.contains(&wanted) || wanted.starts_with(&name);
        strsim::normalized_damerau_levenshtein(&wanted, &name) + if abbreviates { NEAR } else { 0.0 }
    };
    match names.iter().rev().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= NEAR || !(2..=LISTED).contains(&names.len()) => {
            format!("did you mean `{name}`?")
        }
        _ => format!("the choices are `{}`", names.join("`, `")),
    }
}
