; Addition commutes. The operands travel in a record, and the result in an option.
(declare-datatypes ((Nat 0) (Pair 0) (Maybe 0)) (((zero) (next (before Nat))) ((pair (one Nat) (two Nat))) ((none) (some (it Nat)))))
(declare-fun add (Pair Maybe) Bool)
(assert (forall ((y Nat)) (add (pair zero y) (some y))))
(assert (forall ((p Pair) (z Nat)) (=> (add p (some z)) (add (pair (next (one p)) (two p)) (some (next z))))))
(assert (forall ((x Nat) (y Nat) (a Maybe) (b Maybe)) (=> (and (add (pair x y) a) (add (pair y x) b)) (= a b))))
