; y only follows x in the second half of a loop that is too long to run.
(declare-rel loop (Int Int))
(declare-var x Int) (declare-var y Int)
(rule (loop 0 5000000))
(rule (=> (and (loop x y) (< x 10000000)) (loop (+ x 1) (ite (>= x 5000000) (+ y 1) y))))
(query (and (loop x y) (>= x 10000000) (distinct x y)))
