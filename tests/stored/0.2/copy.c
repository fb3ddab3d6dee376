void copy(const float *from, float *to, int count) {
  for (int at = 0; at < count; at++) to[at] = from[at];
}
