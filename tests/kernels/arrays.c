// Fault: `w[m][c][p][q]` becomes `w[m][c][q][p]`
/*@ requires 0 < size <= 64 && \valid_read(x + (0 .. 2)) && \valid_read(w + (0 .. 7)) && \valid(y + (0 .. 7));
    requires \separated(y + (0 .. 7), x + (0 .. 2), w + (0 .. 7));
    assigns y[0 .. 7];
    ensures \forall integer m, i, j; 0 <= m < 8 && 0 <= i < size && 0 <= j < size ==>
      y[m][i][j] == \sum(0, 2, \lambda integer c; \sum(0, 2, \lambda integer a; \sum(0, 2, \lambda integer b;
        x[c][i + a][j + b] * w[m][c][a][b]))); */
void conv(int size, const float x[3][66][66], const float w[8][3][3][3], float y[8][64][64]) {
  for (int m = 0; m < 8; m++)
    for (int i = 0; i < size; i++)
      for (int j = 0; j < size; j++) {
        y[m][i][j] = 0;
        for (int c = 0; c < 3; c++)
          for (int p = 0; p < 3; p++)
            for (int q = 0; q < 3; q++) y[m][i][j] += x[c][i + p][j + q] * w[m][c][p][q];
      }
}
