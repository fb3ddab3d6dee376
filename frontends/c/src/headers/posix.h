/* The common names of POSIX, with their values on Linux. Members whose layout differs among systems are left out. */
#include <stdint.h>
#include <time.h>
typedef __PTRDIFF_TYPE__ ssize_t;
typedef long off_t, suseconds_t;
typedef int pid_t, sig_atomic_t;
typedef unsigned mode_t, uid_t, gid_t, useconds_t, socklen_t, uint;
typedef unsigned short ushort;
typedef unsigned long pthread_t, ulong;
typedef struct { long __state[5]; } pthread_mutex_t;
typedef struct { long __state[6]; } pthread_cond_t;
typedef struct { long __state[7]; } pthread_attr_t;
typedef struct { long __state[4]; } sem_t, pthread_barrier_t;
typedef struct { long __state[16]; } fd_set, sigset_t;
typedef struct __directory DIR;
struct timeval { time_t tv_sec; suseconds_t tv_usec; };
struct stat { long __first[3]; mode_t st_mode; long __second[2]; off_t st_size; long __rest[11]; };
struct dirent { long __first[2]; unsigned short d_reclen; unsigned char d_type; char d_name[256]; };
struct option { const char *name; int has_arg, *flag, val; };

#define STDIN_FILENO 0
#define STDOUT_FILENO 1
#define STDERR_FILENO 2
#define F_OK 0
#define R_OK 4
#define O_RDONLY 0
#define O_WRONLY 1
#define O_RDWR 2
#define O_CREAT 0100
#define O_TRUNC 01000
#define O_APPEND 02000
#define O_NONBLOCK 04000
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
#define PROT_NONE 0
#define PROT_READ 1
#define PROT_WRITE 2
#define MAP_SHARED 1
#define MAP_PRIVATE 2
#define MAP_ANONYMOUS 32
#define MAP_FAILED ((void *)__no_mapping)
#define SIGINT 2
#define SIGSEGV 11
#define SIGPIPE 13
#define SIGTERM 15
#define SIG_DFL ((void (*)(int))0)
#define SIG_IGN ((void (*)(int))1)
#define S_ISDIR(mode) (((mode) & 0170000) == 0040000)
#define S_ISREG(mode) (((mode) & 0170000) == 0100000)
#define _SC_PAGESIZE 30
#define _SC_NPROCESSORS_ONLN 84
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_COND_INITIALIZER {{0}}
#define no_argument 0
#define required_argument 1

static int open(const char *path, int flags, ...) { return __builtin_strlen(path), __any_int(); }
static int close(int file) { return -(__any_int() < 0); }
static unsigned sleep(unsigned seconds) { return __any_int() < 0 ? seconds : 0; }
static int usleep(useconds_t microseconds) { return -(__any_int() < 0); }

static ssize_t read(int file, void *to, size_t size) {
  size_t missing = __any_size();
  if (missing > size) return -1;
  __receive(to, size - missing);
  return size - missing;
}

static ssize_t write(int file, const void *from, size_t size) {
  __send(from, size);
  size_t missing = __any_size();
  return missing > size ? -1 : (ssize_t)(size - missing);
}

static int gettimeofday(struct timeval *result, void *zone) {
  *result = (struct timeval){__seconds(), (unsigned)__any_int() % 1000000};
  return 0;
}

void *__builtin_calloc(size_t count, size_t size);
static const _Alignas(16) char __no_mapping[1];

/* A file may be shorter than its mapping or change under it, and pages have protections. A run gets whole pages. */
static void *mmap(void *near, size_t size, int protection, int flags, int file, off_t offset) {
  __unproved();
  void *block = size && size <= (size_t)-1 / 2 ? __builtin_calloc(1, __in_proof() ? size : (size + 4095) / 4096 * 4096) : 0;
  if (!block) return MAP_FAILED;
  if (!(flags & MAP_ANONYMOUS)) __receive(block, size);
  return block;
}

static int munmap(void *start, size_t size) { return __unproved(), 0; }

extern char *optarg;
extern int optind;
void _exit(int status), (*signal(int number, void (*handler)(int)))(int);
int stat(const char *path, struct stat *result), fstat(int file, struct stat *result);
int getopt(int count, char *const words[], const char *letters), closedir(DIR *folder);
off_t lseek(int file, off_t offset, int origin);
long sysconf(int name);
DIR *opendir(const char *path);
struct dirent *readdir(DIR *folder);
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument);
int pthread_join(pthread_t thread, void **result);
int pthread_mutex_lock(pthread_mutex_t *mutex), pthread_mutex_unlock(pthread_mutex_t *mutex);
