; A recursive function with two calls: above 100 it subtracts 10, and otherwise it gives 91.
(declare-rel f (Int Int))
(declare-var n Int) (declare-var inner Int) (declare-var result Int)
(rule (=> (> n 100) (f n (- n 10))))
(rule (=> (and (<= n 100) (f (+ n 11) inner) (f inner result)) (f n result)))
(query (and (f n result) (<= n 101) (distinct result 91)))
