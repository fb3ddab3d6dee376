/* Loops in the style of invariant benchmarks, read with --ideal. */
void counts_down(void) {
  int n, x, y = 0;
  assume(n >= 0);
  x = n;
  while (x > 0) x--, y++;
  assert(y == n);
}

void grows(void) {
  int x = 1, y = 0;
  while (y < 1000) x = x + y, y = y + 1;
  assert(x >= y);
}

void chosen(void) {
  int x = 0, m = 0, n;
  while (x < n) {
    if (unknown()) m = x;
    x++;
  }
  if (n > 0) assert(0 <= m && m < n);
}

void too_strong(void) {
  int n, x = 0;
  while (x < n) x++;
  assert(x == n); // violated: assert
}

void climbs_back(void) {
  int x = -50, y;
  while (x < 0) x += y, y++;
  assert(y > 0);
}
