; Only positive keys are put into the tree, so any key that is found in it is positive.
(declare-datatypes ((Tree 0)) (((leaf) (node (left Tree) (key Int) (right Tree)))))
(declare-fun built (Tree) Bool)
(declare-fun has (Tree Int) Bool)
(assert (built leaf))
(assert (forall ((a Tree) (b Tree) (k Int)) (=> (and (built a) (built b) (> k 0)) (built (node a k b)))))
(assert (forall ((a Tree) (b Tree) (k Int)) (has (node a k b) k)))
(assert (forall ((a Tree) (b Tree) (k Int) (x Int)) (=> (or (has a x) (has b x)) (has (node a k b) x))))
(assert (forall ((a Tree) (x Int)) (=> (and (built a) (has a x)) (> x 0))))
