; `y` gains three a step in the first third of each period, so it has caught up whenever the period ends.
(declare-rel loop (Int Int Int))
(declare-var t Int) (declare-var x Int) (declare-var y Int)
(rule (loop 0 0 0))
(rule (=> (loop t x y) (loop (ite (< t 8999) (+ t 1) 0) (+ x 1) (ite (< t 3000) (+ y 3) y))))
(query (and (loop 0 x y) (distinct x y)))
