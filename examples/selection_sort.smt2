; for (i = 0; i < n; i++) {
;   least = i;
;   for (j = i + 1; j < n; j++) if (a[j] < a[least]) least = j;
;   swap(a[i], a[least]);
; }
; Afterwards a[p] <= a[q] for all 0 <= p < q < n.
(set-logic HORN)
(declare-fun outer ((Array Int Int) Int Int) Bool)
(declare-fun inner ((Array Int Int) Int Int Int Int) Bool)

(assert (forall ((a (Array Int Int)) (n Int))
  (outer a n 0)))
(assert (forall ((a (Array Int Int)) (n Int) (i Int))
  (=> (and (outer a n i) (< i n))
      (inner a n i (+ i 1) i))))
(assert (forall ((a (Array Int Int)) (n Int) (i Int) (j Int) (least Int))
  (=> (and (inner a n i j least) (< j n))
      (inner a n i (+ j 1) (ite (< (select a j) (select a least)) j least)))))
(assert (forall ((a (Array Int Int)) (n Int) (i Int) (j Int) (least Int))
  (=> (and (inner a n i j least) (>= j n))
      (outer (store (store a i (select a least)) least (select a i)) n (+ i 1)))))

(assert (forall ((a (Array Int Int)) (n Int) (i Int) (p Int) (q Int))
  (=> (and (outer a n i) (>= i n) (<= 0 p) (< p q) (< q n))
      (<= (select a p) (select a q)))))
(check-sat)
