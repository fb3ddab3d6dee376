; A balance of 256 bits, kept under a key that is itself an array.
(declare-fun state ((Array (Array Int Int) Int) (Array Int Int)) Bool)
(define-fun most () Int 115792089237316195423570985008687907853269984665640564039457584007913129639935)
(assert (forall ((k (Array Int Int))) (state ((as const (Array (Array Int Int) Int)) 0) k)))
(assert (forall ((m (Array (Array Int Int) Int)) (k (Array Int Int)) (d Int))
  (=> (and (state m k) (<= 0 d (- most (select m k)))) (state (store m k (+ (select m k) d)) k))))
(assert (forall ((m (Array (Array Int Int) Int)) (k (Array Int Int))) (=> (state m k) (<= (select m k) most))))
