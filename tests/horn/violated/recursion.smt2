; Fibonacci numbers, and the false claim that none is 8.
(declare-rel fibonacci (Int Int))
(declare-var n Int) (declare-var a Int) (declare-var b Int)
(rule (=> (<= 0 n 1) (fibonacci n n)))
(rule (=> (and (> n 1) (fibonacci (- n 1) a) (fibonacci (- n 2) b)) (fibonacci n (+ a b))))
(query (fibonacci n 8))
