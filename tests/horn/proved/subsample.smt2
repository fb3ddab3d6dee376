; Takes every third element, from an offset on.
(declare-rel loop ((Array Int Int) (Array Int Int) Int Int Int Int))
(declare-var a (Array Int Int)) (declare-var b (Array Int Int))
(declare-var from Int) (declare-var to Int) (declare-var offset Int) (declare-var n Int) (declare-var k Int)
(rule (loop a b offset 0 offset n))
(rule (=> (and (loop a b from to offset n) (< to n))
          (loop a (store b to (select a from)) (+ from 3) (+ to 1) offset n)))
(query (and (loop a b from to offset n) (>= to n) (<= 0 k) (< k n)
            (distinct (select b k) (select a (+ offset (* 3 k))))))
