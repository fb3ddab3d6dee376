; Computes n * n * n by additions alone, so it needs polynomial equations.
(declare-rel loop (Int Int Int Int))
(declare-var n Int) (declare-var cube Int) (declare-var first Int) (declare-var second Int)
(rule (loop 0 0 1 6))
(rule (=> (loop n cube first second) (loop (+ n 1) (+ cube first) (+ first second) (+ second 6))))
(query (and (loop n cube first second) (distinct cube (* n n n))))
