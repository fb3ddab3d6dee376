; The sum of an array that holds no negative number is not negative.
(declare-rel loop ((Array Int Int) Int Int Int))
(declare-var a (Array Int Int))
(declare-var i Int) (declare-var n Int) (declare-var sum Int)
(rule (=> (forall ((k Int)) (=> (and (<= 0 k) (< k n)) (>= (select a k) 0))) (loop a 0 n 0)))
(rule (=> (and (loop a i n sum) (< i n)) (loop a (+ i 1) n (+ sum (select a i)))))
(query (and (loop a i n sum) (< sum 0)))
