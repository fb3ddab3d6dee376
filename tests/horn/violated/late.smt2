; Fails only after 20000 rounds.
(declare-rel loop (Int Int))
(declare-var x Int) (declare-var y Int)
(rule (loop 0 0))
(rule (=> (and (loop x y) (< x 20000)) (loop (+ x 1) (+ y 2))))
(query (and (loop x y) (>= x 20000) (distinct y 40002)))
