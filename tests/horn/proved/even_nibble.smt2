; Wrapping around keeps a nibble even.
(declare-fun loop ((_ BitVec 4)) Bool)
(assert (loop #x0))
(assert (forall ((x (_ BitVec 4))) (=> (loop x) (loop (bvadd x #x6)))))
(assert (forall ((x (_ BitVec 4))) (=> (loop x) (= ((_ extract 0 0) x) #b0))))
