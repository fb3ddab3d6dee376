; The only invariant is a disjunction of seven flags, which is longer than any lemma of the learner.
(declare-rel loop ((Array Int Int) Bool Bool Bool Bool Bool Bool Bool))
(declare-var a (Array Int Int))
(declare-var p Bool) (declare-var q Bool) (declare-var r Bool) (declare-var s Bool)
(declare-var t Bool) (declare-var u Bool) (declare-var v Bool)
(rule (loop a true q r s t u v))
(rule (=> (loop a p q r s t u v) (loop a v p q r s t u)))
(query (loop a false false false false false false false))
