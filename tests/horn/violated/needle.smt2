; No random run finds the one pair of inputs that fails.
(declare-rel loop (Int Int Int))
(declare-var x Int) (declare-var y Int) (declare-var i Int)
(rule (loop x y 0))
(rule (=> (loop x y i) (loop (+ x y) y (+ i 1))))
(query (and (loop x y i) (= i 3) (= (+ x y) 481) (= (- x (* 2 y)) 70)))
