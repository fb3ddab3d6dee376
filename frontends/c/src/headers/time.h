#include <stddef.h>
typedef long long time_t;
typedef long clock_t;
typedef int clockid_t;
#define CLOCKS_PER_SEC 1000000L
#define CLOCK_REALTIME 0
#define CLOCK_MONOTONIC 1
struct timespec { time_t tv_sec; long tv_nsec; };
struct tm { int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday, tm_isdst; long __rest[2]; };

/* Linux counts nanoseconds in 63 bits. */
static time_t __seconds(void) { return (unsigned long long)__any_long() % 9223372036; }
static clock_t clock(void) { return (unsigned long)__any_long() / 2; }
static double difftime(time_t end, time_t start) { return (double)end - start; }

static time_t time(time_t *result) {
  time_t now = __seconds();
  return result ? *result = now : now;
}

static int clock_gettime(clockid_t which, struct timespec *result) {
  *result = (struct timespec){__seconds(), (unsigned)__any_int() % 1000000000};
  return 0;
}

int nanosleep(const struct timespec *duration, struct timespec *left);
struct tm *localtime(const time_t *when), *gmtime(const time_t *when);
size_t strftime(char *to, size_t room, const char *format, const struct tm *when);
