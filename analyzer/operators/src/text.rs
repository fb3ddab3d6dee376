//! Operators on strings and encoded images. The analysis follows only their shapes.

use rustc_hash::FxHashMap;
use tensorproof_ir::stage::Step;

use crate::onnxruntime::regex;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "StringConcat" 20 => concatenate,
    "StringSplit" 20 => split,
    "StringNormalizer" 10 => normalise,
    "RegexFullMatch" 20 => full_match,
    "TfIdfVectorizer" 9 => term_frequencies,
    "ImageDecoder" 20 => decode_image,
];

pub fn strings(cx: &Cx, position: usize) -> Result<Tensor> {
    let x = cx.input(position)?;
    ensure(x.dtype == DType::String, || format!("input {position} must hold strings, not {}", x.dtype)).map(|()| x)
}

/// For a kernel that refuses other bytes than UTF-8. No operator makes those from UTF-8, so only a constant can.
pub fn require_utf8(cx: &mut Cx, x: &Tensor) -> Result<()> {
    let is_utf8 = |array: &Array| array.strings().into_iter().flatten().all(|bytes| str::from_utf8(bytes).is_ok());
    match cx.known(x) {
        Some(array) if !is_utf8(&array) => return cx.require(Cond::FALSE, || "a string is not valid UTF-8".into()),
        Some(_) => {}
        None => cx.remark(Remark::Assumed(
            "Each string that a run is given is UTF-8, as ONNX requires, and shorter than 4 GiB.",
        )),
    }
    let is_spoilt = |step: &Step| matches!(&step.definition, Definition::Constant(array) if !is_utf8(array));
    let has_spoilt = cx.history().is_some_and(|history| history.plan().steps.iter().any(is_spoilt));
    cx.kernel_agrees_if((!has_spoilt).into(), || {
        "an earlier constant holds a string that is not valid UTF-8, which ONNX Runtime refuses if it gets here".into()
    })
}

fn full_match(cx: &mut Cx) -> Result<Tensor> {
    let x = strings(cx, 0)?;
    let pattern: &str = cx.required("pattern")?;
    cx.kernel_agrees_if(regex::surely_compiles(pattern).into(), || {
        format!("ONNX Runtime does not load the model unless RE2 compiles {pattern:?}, which it may not")
    })?;
    cx.unknown(DType::Bool, &x.shape, &[&x])
}

/// An element as text, which is the same for equal elements.
pub fn text(array: &Array, k: usize) -> String {
    match (array.strings(), array.get(k)) {
        (Some(strings), _) => String::from_utf8_lossy(&strings[k]).into_owned(),
        (None, Scalar::Float(value)) if array.dtype() == DType::F64 => (value + 0.0).to_string(),
        (None, Scalar::Float(value)) => (value as f32 + 0.0).to_string(),
        (None, whole) => whole.to_string(),
    }
}

pub fn constant(cx: &mut Cx, shape: Vec<usize>, texts: impl IntoIterator<Item = String>) -> Result<Tensor> {
    let array = Array::from_strings(shape, texts.into_iter().map(String::into_bytes).collect());
    array.map_or_else(|| unsupported("too many strings"), |array| cx.constant(array))
}

/// The common shape of the two inputs, and their elements in it if they are known.
fn pair(cx: &mut Cx) -> Result<(Vec<Size>, Option<[Array; 2]>)> {
    let (a, b) = (strings(cx, 0)?, strings(cx, 1)?);
    let (a, b) = (cx.zip([&a, &b], |[a, _]| a)?, cx.zip([&a, &b], |[_, b]| b)?);
    Ok((a.shape.to_vec(), cx.known(&a).zip(cx.known(&b)).map(Into::into)))
}

pub fn equal(cx: &mut Cx) -> Result<Tensor> {
    match pair(cx)? {
        (_, Some([a, b])) => {
            let is_equal = |k: usize| a.strings().map(|a| &a[k]) == b.strings().map(|b| &b[k]);
            cx.constant(Array::from_fn(DType::Bool, a.shape().to_vec(), |k| Scalar::Int(is_equal(k).into())))
        }
        (shape, None) => cx.unknown(DType::Bool, &shape, &[&cx.input(0)?, &cx.input(1)?]),
    }
}

fn concatenate(cx: &mut Cx) -> Result<Tensor> {
    match pair(cx)? {
        (_, Some([a, b])) => constant(cx, a.shape().to_vec(), (0..a.len()).map(|k| text(&a, k) + &text(&b, k))),
        (shape, None) => cx.unknown(DType::String, &shape, &[&cx.input(0)?, &cx.input(1)?]),
    }
}

/// To or from strings.
pub fn cast(cx: &mut Cx, x: &Tensor, to: DType) -> Result<Tensor> {
    let Some(array) = cx.known(x) else {
        if to != DType::String {
            // Text that is no number stops a run, and nothing is known of the text.
            let digits = cx.data_size("numerals", &[x], Size::ZERO, Some(x.count()));
            cx.require(digits.equals(x.count()), || "every string must be a number".into())?;
        }
        return cx.unknown(to, &x.shape, &[x]);
    };
    let texts = (0..array.len()).map(|k| text(&array, k));
    if to == DType::String {
        return constant(cx, array.shape().to_vec(), texts.map(|text| text.replace("inf", "INF")));
    }
    let numbers = texts.map(|text| parse(text.trim(), to)).collect::<Result<Vec<_>>>()?;
    cx.constant(Array::from_fn(to, array.shape().to_vec(), |k| numbers[k]))
}

fn parse(text: &str, to: DType) -> Result<Scalar> {
    // ONNX Runtime reads as far as there is a number, and refuses one that overflows or underflows `float64`.
    let digits = text.trim_start_matches(['+', '-', '.']).to_ascii_lowercase();
    let starts_as_number = digits.starts_with(|first: char| first.is_ascii_digit())
        || digits.starts_with("inf")
        || digits.starts_with("nan");
    let is_held = |real: f64| {
        real.is_normal() || !digits.split('e').next().is_some_and(|part| part.contains(|c| matches!(c, '1'..='9')))
    };
    match (text.parse::<i64>().map(i128::from).or(text.parse::<u64>().map(i128::from)), text.parse()) {
        (Ok(whole), _) if whole <= i64::MAX.into() || to.is_float() || to == DType::U64 => Ok(Scalar::Int(whole)),
        (_, Ok(real)) if to.is_float() && is_held(real) => Ok(Scalar::Float(real)),
        (_, parsed) if parsed.is_ok() || starts_as_number => {
            unsupported(format!("runtimes disagree on what {text:?} is as {to}"))
        }
        _ => invalid(format!("{text:?} is not a number")),
    }
}

fn split(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (x, delimiter) = (strings(cx, 0)?, cx.attribute_or("delimiter", "")?);
    let most = cx.attribute::<i64>("maxsplit")?.and_then(|cuts| usize::try_from(cuts).ok()).map(|cuts| cuts + 1);
    let Some(array) = cx.known(&x) else {
        let widest = cx.data_size(&format!("words {most:?} {delimiter}"), &[&x], Size::ZERO, most.map(Size::from));
        let words = cx.unknown(DType::String, &inserted(&x.shape, x.rank(), &widest), &[&x])?;
        return Ok(vec![words, cx.indices_below(&x.shape, &(widest + 1))?]);
    };
    let has_other_space = |k: usize| text(&array, k).contains(|letter: char| letter.is_whitespace() && letter != ' ');
    if delimiter.is_empty() && (0..array.len()).any(has_other_space) {
        return unsupported("runtimes disagree on splitting at other white space than blanks");
    }
    let rows: Vec<_> =
        (0..array.len()).map(|k| words(&text(&array, k), delimiter, most.unwrap_or(usize::MAX))).collect();
    let widest = rows.iter().map(Vec::len).max().unwrap_or(0);
    let padded = rows.iter().flat_map(|row| (0..widest).map(|k| row.get(k).cloned().unwrap_or_default()));
    let counts = crate::indexing::select::positions(cx, array.shape().to_vec(), |k| rows[k].len())?;
    Ok(vec![constant(cx, [array.shape(), &[widest]].concat(), padded)?, counts])
}

/// At most that many parts. An empty delimiter stands for any run of white space.
fn words(text: &str, delimiter: &str, most: usize) -> Vec<String> {
    if !delimiter.is_empty() {
        return text.splitn(most, delimiter).filter(|_| !text.is_empty()).map(str::to_owned).collect();
    }
    let (mut words, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (word, after) =
            rest.split_once(char::is_whitespace).filter(|_| words.len() + 1 < most).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}

fn normalise(cx: &mut Cx) -> Result<Tensor> {
    let (x, stopwords) = (strings(cx, 0)?, cx.attribute_or::<Vec<&str>>("stopwords", Vec::new())?);
    let count = x.count();
    let leading = vec![Size::ONE; usize::from(x.rank() > 1)];
    cx.require_shape(&x, &joined(&[&leading, &sizes![&count]]), "the input")?;
    cx.kernel_needs_filled(&x.shape, "an empty input")?;
    type Change = fn(&str) -> String;
    let change = cx.choice::<Change>(
        "case_change_action",
        &[("NONE", str::to_owned), ("LOWER", str::to_lowercase), ("UPPER", str::to_uppercase)],
    )?;
    let is_exact = cx.flag("is_case_sensitive", false)?;
    let fold: Change = if is_exact { str::to_owned } else { str::to_lowercase };
    require_utf8(cx, &x)?;
    let reads_case = cx.attribute_or("case_change_action", "NONE")? != "NONE" || !is_exact && !stopwords.is_empty();
    if reads_case && cx.on_onnxruntime() {
        cx.remark(Remark::Assumed("The `locale` of each StringNormalizer, by default en_US.UTF-8, is installed."));
    }
    let Some(array) = cx.known(&x) else {
        let (what, most) = (format!("kept by {:?}", cx.node.outputs), count.maximum(1));
        let kept = if stopwords.is_empty() { most } else { cx.data_size(&what, &[&x], Size::ONE, Some(most)) };
        return cx.unknown(DType::String, &joined(&[&leading, &[kept]]), &[&x]);
    };
    let stopwords: Vec<_> = stopwords.into_iter().map(fold).collect();
    let mut kept: Vec<_> =
        (0..array.len()).map(|k| text(&array, k)).filter(|word| !stopwords.contains(&fold(word))).collect();
    kept.resize(kept.len().max(1), String::new());
    constant(cx, [vec![1; leading.len()], vec![kept.len()]].concat(), kept.iter().map(|word| change(word)))
}

/// The most columns of a table of term frequencies.
const MOST_TERMS: i64 = 1 << 24;

fn term_frequencies(cx: &mut Cx) -> Result<Tensor> {
    let (x, columns) = (cx.input(0)?, cx.required::<&[i64]>("ngram_indexes")?);
    ensure((1..=2).contains(&x.rank()), || format!("the input must have rank 1 or 2, but has shape {:?}", x.shape))?;
    ensure(columns.iter().all(|column| (0..MOST_TERMS).contains(column)), || {
        "`ngram_indexes` are out of range".into()
    })?;
    let (width, last) = (columns.iter().max().map_or(0, |column| *column as usize + 1), x.rank() - 1);
    let skips: usize = cx.fixed(&cx.required::<i64>("max_skip_count")?.into(), "`max_skip_count`")?;
    let shape = replaced(&x.shape, last, &width.into());
    cx.kernel_needs_filled(&x.shape[..last], "an empty batch")?;
    let grams = grams(cx, columns)?;
    let counts = match cx.known(&x).filter(|array| !array.is_empty()) {
        Some(array) => {
            let (length, longest) = (array.shape()[last], grams.keys().map(Vec::len).max().unwrap_or(0));
            let mut found = FxHashMap::<usize, f64>::default();
            for (start, step) in
                (0..array.len()).flat_map(|start| (1..=(skips + 1).min(length)).map(move |step| (start, step)))
            {
                let words: Vec<_> = (start..(start / length + 1) * length)
                    .step_by(step)
                    .take(longest)
                    .map(|k| text(&array, k))
                    .collect();
                // A single word counts once, whatever the step.
                for column in (1 + usize::from(step > 1)..=words.len()).filter_map(|n| grams.get(&words[..n])) {
                    *found.entry(start / length * width + column).or_default() += 1.0;
                }
            }
            let shape = [&array.shape()[..last], &[width]].concat();
            cx.constant(Array::from_fn(DType::F32, shape, |k| Scalar::Float(found.get(&k).copied().unwrap_or(0.0))))?
        }
        None if x.count() == Size::ZERO => cx.fill(&shape, DType::F32, 0.0)?,
        None => {
            cx.observe(&[&x]);
            let mut sharing = vec![0usize; width];
            grams.values().for_each(|column| sharing[*column] += 1);
            let most = &x.shape[last] * (skips + 1) * sharing.into_iter().max().unwrap_or(0);
            cx.between(&shape, |_| (Expr::number(DType::F32, 0.0), number(most, DType::F32)))?
        }
    };
    weigh(cx, &counts, columns, width)
}

fn weigh(cx: &mut Cx, counts: &Tensor, columns: &[i64], width: usize) -> Result<Tensor> {
    cx.required::<&str>("mode")?;
    let (counts_all, weighs) =
        cx.choice("mode", &[("TF", (true, false)), ("IDF", (false, true)), ("TFIDF", (true, true))])?;
    let mut weights = cx.attribute_or::<&[f32]>("weights", &[])?.to_vec();
    ensure([0, columns.len()].contains(&weights.len()), || "`weights` and `ngram_indexes` differ in length".into())?;
    // The standard lists weights in the order of the pool, and ONNX Runtime in that of the columns.
    if weighs && weights.iter().any(|weight| *weight != 1.0) && !columns.iter().copied().eq(0..columns.len() as i64) {
        return unsupported("runtimes disagree on `weights` where `ngram_indexes` are not in order");
    }
    weights.resize(width, 1.0);
    let weights = cx.constant(Array::floats(&weights))?;
    cx.zip([counts, &weights], |[count, weight]| {
        let count = if counts_all { count } else { count.min(1.0) };
        if weighs { count * weight } else { count }
    })
}

/// The column of each n-gram of the pool whose length counts.
fn grams(cx: &Cx, columns: &[i64]) -> Result<FxHashMap<Vec<String>, usize>> {
    let pool: Vec<String> = if cx.input(0)?.dtype == DType::String {
        cx.required::<Vec<&str>>("pool_strings")?.into_iter().map(str::to_owned).collect()
    } else {
        cx.required::<&[i64]>("pool_int64s")?.iter().map(i64::to_string).collect()
    };
    let (lengths, starts) = (
        cx.required::<i64>("min_gram_length")?..=cx.required("max_gram_length")?,
        cx.required::<&[i64]>("ngram_counts")?,
    );
    ensure(*lengths.start() >= 1 && !lengths.is_empty() && *lengths.end() <= starts.len() as i64, || {
        format!("the lengths of n-grams are {lengths:?}, but `ngram_counts` has lengths 1..={}", starts.len())
    })?;
    let mut grams = Vec::new();
    for (k, start) in starts.iter().enumerate() {
        let end = starts.get(k + 1).map_or(pool.len(), |end| *end as usize);
        let Some(words) = pool.get(*start as usize..end) else {
            return invalid("`ngram_counts` point outside the pool");
        };
        ensure(words.len() % (k + 1) == 0, || format!("{} words are no whole {}-grams", words.len(), k + 1))?;
        grams.extend(words.chunks_exact(k + 1).map(<[_]>::to_vec));
    }
    ensure(grams.len() <= columns.len(), || {
        format!("the pool has {} n-grams, but there are {} `ngram_indexes`", grams.len(), columns.len())
    })?;
    let mut counted = FxHashMap::default();
    for (gram, column) in grams.into_iter().zip(columns).filter(|(gram, _)| lengths.contains(&(gram.len() as i64))) {
        ensure(counted.insert(gram, *column as usize).is_none(), || "the pool has an n-gram twice".into())?;
    }
    Ok(counted)
}

fn decode_image(cx: &mut Cx) -> Result<Tensor> {
    let (bytes, channels) = (cx.input(0)?, cx.choice("pixel_format", &[("RGB", 3), ("BGR", 3), ("Grayscale", 1)])?);
    dims::<1>(&bytes, "the encoded image")?;
    let [height, width] = ["height", "width"].map(|what| cx.data_size(what, &[&bytes], Size::ZERO, None));
    if height.is_lost() {
        return unsupported("images are not decoded here");
    }
    cx.unknown(DType::U8, &sizes![height, width, channels], &[&bytes])
}
