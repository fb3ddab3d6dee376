; Needs a disjunction: x < 0 or y > 0.
(declare-rel loop (Int Int))
(declare-var x Int) (declare-var y Int)
(rule (loop (- 50) y))
(rule (=> (and (loop x y) (< x 0)) (loop (+ x y) (+ y 1))))
(query (and (loop x y) (>= x 0) (<= y 0)))
