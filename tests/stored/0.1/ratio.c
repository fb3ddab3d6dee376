int ratio(int count) { return 100 / count; }
