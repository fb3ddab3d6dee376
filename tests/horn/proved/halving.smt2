; Over the reals: the mean of two ordered numbers stays between them.
(declare-rel loop (Real Real))
(declare-var low Real) (declare-var high Real)
(rule (loop 0.0 1.0))
(rule (=> (loop low high) (loop (/ (+ low high) 2.0) high)))
(rule (=> (loop low high) (loop low (/ (+ low high) 2.0))))
(query (and (loop low high) (or (> low high) (< low 0.0))))
