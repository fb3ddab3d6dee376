//! The constants and operators of bit-vectors, as SMT-LIB's logic QF_BV defines them.

use tensorproof_horn_ir::{BitOp, Bits, MAX_WIDTH, Sort, Term};

use super::operators::sorts_of;
use crate::ReadError;
use crate::sexpr::Sexpr;

pub(super) fn width(expression: &Sexpr) -> Result<u32, ReadError> {
    fitting(expression, index(expression)?.into())
}

/// A word that starts with `#`.
pub(super) fn literal(expression: &Sexpr, word: &str) -> Result<Term, ReadError> {
    let (digits, radix) = match word.split_at_checked(2) {
        Some(("#b", digits)) => (digits, 2u32),
        Some(("#x", digits)) => (digits, 16),
        _ => ("", 2),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(expression.error(format!("`{word}` is not a number")));
    }
    let width = fitting(expression, digits.len() as u64 * u64::from(radix.ilog2()))?;
    Ok(Bits::new(width, u128::from_str_radix(digits, radix).expect("the digits fit")).term())
}

/// What follows the `_` of `(_ bv5 8)`.
pub(super) fn constant(whole: &Sexpr, parts: &[Sexpr]) -> Result<Term, ReadError> {
    match (parts.first().and_then(|name| name.symbol()?.strip_prefix("bv")), parts) {
        (Some(digits), [name, size]) => {
            let width = width(size)?;
            Ok(Bits::new(width, digits.parse().map_err(|_| name.error("expected `bv` and a number"))?).term())
        }
        (None, [_, _, _]) => Err(whole.lacking("floating point")),
        _ => Err(ReadError::unsupported(whole.span, "this indexed constant is not supported")),
    }
}

/// An operator such as `(_ extract 7 0)`.
pub(super) fn indexed(whole: &Sexpr, name: &Sexpr, indices: &[Sexpr], operands: &[Term]) -> Result<Term, ReadError> {
    const KNOWN: [&str; 9] = [
        "extract",
        "zero_extend",
        "sign_extend",
        "repeat",
        "rotate_left",
        "rotate_right",
        "int2bv",
        "int_to_bv",
        "divisible",
    ];
    let name = name.expect_symbol()?;
    if !KNOWN.contains(&name) {
        return Err(ReadError::unsupported(whole.span, format!("the indexed operator `{name}` is not supported")));
    }
    let misfit = || whole.error(format!("`{name}` with these indices does not fit {}", sorts_of(operands)));
    let [x] = operands else { return Err(misfit()) };
    let indices = indices.iter().map(index).collect::<Result<Vec<_>, _>>()?;
    let extract = |high, low| BitOp::Extract(high, low).apply(&[x]);
    let rotated = |width: u32, left: u32| match left % width {
        0 => x.clone(),
        left => BitOp::Concat.apply(&[&extract(width - left - 1, 0), &extract(width - 1, width - left)]),
    };
    Ok(match (name, &indices[..], x.sort()) {
        ("divisible", &[divisor], Sort::Int) if divisor > 0 => {
            x.rem_euclid(&Term::int(divisor.into())).equals(&Term::int(0))
        }
        ("int2bv" | "int_to_bv", &[width], Sort::Int) => BitOp::FromInt(fitting(whole, width.into())?).apply(&[x]),
        ("extract", &[high, low], &Sort::BitVector(width)) if low <= high && high < width => extract(high, low),
        ("zero_extend" | "sign_extend", [0], Sort::BitVector(_)) => x.clone(),
        ("zero_extend" | "sign_extend", &[more], &Sort::BitVector(width)) => {
            fitting(whole, u64::from(width) + u64::from(more))?;
            match name {
                "zero_extend" => BitOp::Concat.apply(&[&Bits::new(more, 0).term(), x]),
                _ => BitOp::SignExtend(more).apply(&[x]),
            }
        }
        ("repeat", &[times], &Sort::BitVector(width)) => {
            fitting(whole, u64::from(width) * u64::from(times))?;
            (1..times).fold(x.clone(), |all, _| BitOp::Concat.apply(&[&all, x]))
        }
        ("rotate_left", &[by], &Sort::BitVector(width)) => rotated(width, by),
        ("rotate_right", &[by], &Sort::BitVector(width)) => rotated(width, width - by % width),
        _ => return Err(misfit()),
    })
}

/// `None` when no operator on bit-vectors has the name.
pub(super) fn apply(whole: &Sexpr, name: &str, operands: &[Term]) -> Option<Result<Term, ReadError>> {
    let widths: Option<Vec<_>> = operands.iter().map(|operand| operand.sort().width()).collect();
    let misfit = |wanted| Err(whole.error(format!("`{name}` takes {wanted}, but is given {}", sorts_of(operands))));
    if let Some(meaning) = unary(name) {
        return Some(if widths.is_some_and(|all| all.len() == 1) {
            Ok(meaning(&operands[0]))
        } else {
            misfit("one bit-vector")
        });
    }
    let meaning = binary(name)?;
    let chains = matches!(name, "concat" | "bvand" | "bvor" | "bvxor" | "bvadd" | "bvmul");
    let folded = || operands[1..].iter().fold(operands[0].clone(), |all, next| meaning(&all, next));
    Some(match widths.filter(|all| all.len() == 2 || chains && (1..=MAX_WIDTH as usize).contains(&all.len())) {
        Some(all) if name == "concat" => fitting(whole, all.into_iter().map(u64::from).sum()).map(|_| folded()),
        Some(all) if all.iter().all(|width| *width == all[0]) => Ok(folded()),
        _ => misfit("two bit-vectors of one width"),
    })
}

fn unary(name: &str) -> Option<fn(&Term) -> Term> {
    Some(match name {
        "bvnot" => |x| BitOp::Not.apply(&[x]),
        "bvneg" => |x| BitOp::Neg.apply(&[x]),
        "bv2nat" | "bv2int" | "ubv_to_int" => |x| BitOp::ToNat.apply(&[x]),
        _ => return None,
    })
}

/// Z3 writes a division with `_i` where it has settled the case of zero.
fn binary(name: &str) -> Option<fn(&Term, &Term) -> Term> {
    Some(match name.strip_suffix("_i").unwrap_or(name) {
        "concat" => |a, b| BitOp::Concat.apply(&[a, b]),
        "bvand" => |a, b| BitOp::And.apply(&[a, b]),
        "bvor" => |a, b| BitOp::Or.apply(&[a, b]),
        "bvxor" => |a, b| BitOp::Xor.apply(&[a, b]),
        "bvnand" => |a, b| BitOp::Not.apply(&[&BitOp::And.apply(&[a, b])]),
        "bvnor" => |a, b| BitOp::Not.apply(&[&BitOp::Or.apply(&[a, b])]),
        "bvxnor" => |a, b| BitOp::Not.apply(&[&BitOp::Xor.apply(&[a, b])]),
        "bvcomp" => |a, b| a.equals(b).ite(&Bits::new(1, 1).term(), &Bits::new(1, 0).term()),
        "bvadd" => |a, b| BitOp::Add.apply(&[a, b]),
        "bvsub" => |a, b| BitOp::Add.apply(&[a, &BitOp::Neg.apply(&[b])]),
        "bvmul" => |a, b| BitOp::Mul.apply(&[a, b]),
        "bvudiv" => |a, b| BitOp::Udiv.apply(&[a, b]),
        "bvurem" => |a, b| BitOp::Urem.apply(&[a, b]),
        "bvsdiv" => |a, b| negated_if(&!is_negative(a).equals(&is_negative(b)), &on_magnitudes(BitOp::Udiv, a, b)),
        "bvsrem" => signed_remainder,
        "bvsmod" => |a, b| {
            let rest = signed_remainder(a, b);
            let stays = Term::or([rest.equals(&Term::zero(a.sort())), is_negative(a).equals(&is_negative(b))]);
            stays.ite(&rest, &BitOp::Add.apply(&[&rest, b]))
        },
        "bvshl" => |a, b| BitOp::Shl.apply(&[a, b]),
        "bvlshr" => |a, b| BitOp::Lshr.apply(&[a, b]),
        "bvashr" => |a, b| BitOp::Ashr.apply(&[a, b]),
        "bvult" => |a, b| BitOp::Ult.apply(&[a, b]),
        "bvugt" => |a, b| BitOp::Ult.apply(&[b, a]),
        "bvule" => |a, b| !BitOp::Ult.apply(&[b, a]),
        "bvuge" => |a, b| !BitOp::Ult.apply(&[a, b]),
        "bvslt" => |a, b| BitOp::Slt.apply(&[a, b]),
        "bvsgt" => |a, b| BitOp::Slt.apply(&[b, a]),
        "bvsle" => |a, b| !BitOp::Slt.apply(&[b, a]),
        "bvsge" => |a, b| !BitOp::Slt.apply(&[a, b]),
        _ => return None,
    })
}

fn is_negative(x: &Term) -> Term {
    BitOp::Slt.apply(&[x, &Term::zero(x.sort())])
}

fn negated_if(condition: &Term, x: &Term) -> Term {
    condition.ite(&BitOp::Neg.apply(&[x]), x)
}

fn on_magnitudes(op: BitOp, a: &Term, b: &Term) -> Term {
    op.apply(&[&negated_if(&is_negative(a), a), &negated_if(&is_negative(b), b)])
}

fn signed_remainder(a: &Term, b: &Term) -> Term {
    negated_if(&is_negative(a), &on_magnitudes(BitOp::Urem, a, b))
}

fn index(expression: &Sexpr) -> Result<u32, ReadError> {
    expression.symbol().and_then(|word| word.parse().ok()).ok_or_else(|| expression.error("expected a small number"))
}

fn fitting(place: &Sexpr, width: u64) -> Result<u32, ReadError> {
    match u32::try_from(width) {
        Ok(0) => Err(place.error("a bit-vector has at least one bit")),
        Ok(width @ ..=MAX_WIDTH) => Ok(width),
        _ => {
            Err(ReadError::unsupported(place.span, format!("only bit-vectors of up to {MAX_WIDTH} bits are supported")))
        }
    }
}
