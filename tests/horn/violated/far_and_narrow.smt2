; One input in a hundred thousand fails, and only after as many trips.
(declare-rel loop (Int Int Int))
(declare-var i Int) (declare-var n Int) (declare-var s Int)
(rule (loop 0 n 0))
(rule (=> (and (loop i n s) (< i n)) (loop (+ i 1) n (+ s (ite (< i 7000) 2 5)))))
(query (and (loop i n s) (>= i n) (= s 81235)))
