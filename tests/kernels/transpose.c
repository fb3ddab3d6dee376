// Fault: `y[j * rows + i] = x` becomes `y[i * columns + j] = x`
/*@ requires 0 < rows <= 4096 && 0 < columns <= 4096;
    requires \valid_read(x + (0 .. rows * columns - 1)) && \valid(y + (0 .. rows * columns - 1));
    requires \separated(x + (0 .. rows * columns - 1), y + (0 .. rows * columns - 1));
    assigns y[0 .. rows * columns - 1];
    ensures \forall integer i, j; 0 <= i < rows && 0 <= j < columns ==> y[j * rows + i] == x[i * columns + j]; */
void transpose(const float *x, float *y, unsigned rows, unsigned columns) {
  for (unsigned i = 0; i < rows; i++)
    for (unsigned j = 0; j < columns; j++) y[j * rows + i] = x[i * columns + j];
}
