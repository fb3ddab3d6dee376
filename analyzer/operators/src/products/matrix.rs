//! Matrix products.

use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "MatMul" 1 => |cx| matmul(cx, &cx.input(0)?, &cx.input(1)?),
    "Gemm" 1 => gemm,
];

/// As NumPy's `matmul`: a vector stands for one row or column, and the leading axes broadcast.
pub fn matmul(cx: &mut Cx, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    min_rank(a, 1, "the first factor")?;
    min_rank(b, 1, "the second factor")?;
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (a.shape.split_at(a.rank().saturating_sub(2)), b.shape.split_at(b.rank().saturating_sub(2)));
    let ((rows, inner), (b_inner, columns)) = (a_matrix.split_at(a_matrix.len() - 1), b_matrix.split_at(1));
    let inner = agree(cx, (a, &inner[0]), (b, &b_inner[0]))?;
    let batch = cx.broadcast(&[a_batch, b_batch])?;
    let (a_spread, b_spread) = (cx.spread(a_batch, &batch), cx.spread(b_batch, &batch));
    cx.map(&joined(&[&batch, rows, columns]), |i| {
        let (item, matrix) = i.split_at(batch.len());
        let (row, column) = matrix.split_at(rows.len());
        i.fold(FoldOp::Sum, &[inner], |k| {
            a.at(&joined(&[&a_spread.index(item), row, k])) * b.at(&joined(&[&b_spread.index(item), k, column]))
        })
    })
}

/// Whether transposing each matrix leaves its elements in their order.
pub fn is_row_or_column(matrices: &Tensor) -> Cond {
    Cond::any(matrices.shape.iter().rev().take(2).map(|dim| dim.at_most(1))) | (matrices.rank() < 2).into()
}

/// The length of the sum.
fn agree(cx: &mut Cx, (a, columns): (&Tensor, &Size), (b, rows): (&Tensor, &Size)) -> Result<Size> {
    cx.require(columns.equals(rows), || {
        format!("shapes {:?} and {:?} cannot be multiplied: the inner sizes are {columns} and {rows}", a.shape, b.shape)
    })?;
    Ok(if columns.parts() < rows.parts() { columns } else { rows }.clone())
}

/// The product of two matrices, each transposed if `transA` or `transB` says so. Its terms are cast to `real`.
pub fn matrix_product(cx: &mut Cx, a: &Tensor, b: &Tensor, real: DType) -> Result<Tensor> {
    let (flip_a, flip_b) = (cx.attribute_or("transA", false)?, cx.attribute_or("transB", false)?);
    let flipped = |[first, second]: [Size; 2], flip: bool| if flip { [second, first] } else { [first, second] };
    let ([rows, inner], [b_inner, columns]) = (flipped(dims(a, "A")?, flip_a), flipped(dims(b, "B")?, flip_b));
    let inner = agree(cx, (a, &inner), (b, &b_inner))?;
    ensure(a.dtype == b.dtype, || format!("the factors must have one type, but they are {} and {}", a.dtype, b.dtype))?;
    cx.map(&[rows, columns], |i| {
        i.sum(&inner, |k| {
            a.at(&flipped(sizes![&i[0], k], flip_a)).cast(real) * b.at(&flipped(sizes![k, &i[1]], flip_b)).cast(real)
        })
    })
}

/// Gemm's product where A is a vector or a stack of matrices.
fn stacked_product(cx: &mut Cx, a: &Tensor, real: DType) -> Result<Tensor> {
    let b = cx.input(1)?;
    dims::<2>(&b, "B")?;
    let mut factor = |x: &Tensor, flag: &str| {
        let mut order: Vec<_> = (0..x.rank()).collect();
        if cx.attribute_or(flag, false)? {
            order[x.rank().saturating_sub(2)..].reverse();
        }
        let x = cx.transpose(x, &order)?;
        cx.cast(&x, real)
    };
    let (a, b) = (factor(a, "transA")?, factor(&b, "transB")?);
    matmul(cx, &a, &b)
}

/// `x * factor`, through `float64` for an integer and a fraction.
pub fn scaled(x: Expr, factor: f64) -> Expr {
    match factor {
        1.0 => x,
        _ if x.dtype.is_float() || factor.fract() == 0.0 => x * factor,
        _ => (x.cast(DType::F64) * factor).cast(x.dtype),
    }
}

pub fn gemm(cx: &mut Cx) -> Result<Tensor> {
    let (a, alpha, beta) = (cx.input(0)?, cx.attribute_or("alpha", 1.0)?, cx.attribute_or("beta", 1.0)?);
    // A product that is scaled down may be too large for a narrow type before that.
    let real = if alpha == 1.0 { a.dtype } else { a.dtype.widened() };
    let product = if cx.opset >= 29 && a.rank() != 2 {
        stacked_product(cx, &a, real)?
    } else {
        matrix_product(cx, &a, &cx.input(1)?, real)?
    };
    let addend = cx.optional(2)?;
    ensure(addend.iter().all(|c| c.dtype == a.dtype), || format!("C must be {}, as A is", a.dtype))?;
    match addend.map(|c| cx.stretch(&c, &product.shape, "C")).transpose()?.filter(|_| beta != 0.0) {
        None if alpha == 1.0 => Ok(product),
        None => cx.apply(&product, |product| scaled(product, alpha).cast(a.dtype)),
        Some(c) => {
            cx.map(&product.shape, |i| (scaled(product.at(i), alpha) + scaled(c.at(i).cast(real), beta)).cast(a.dtype))
        }
    }
}
