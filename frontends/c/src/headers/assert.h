#define static_assert _Static_assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#endif
