#ifdef __x86_64__
typedef double vector __attribute__((vector_size(32)));
#define WIDE __attribute__((target("avx")))
#define HAS_WIDE (__builtin_cpu_init(), __builtin_cpu_supports("avx"))
#else
typedef double vector __attribute__((vector_size(16)));
#define WIDE
#define HAS_WIDE 1
#endif

struct large {
    long numbers[5];
};

extern int counter;
double mixed(int, double, long, float, char, double, short, double, long, double, long, double,
             long, double, long, double, long, double);
double variadic(int count, ...);
struct large doubled(struct large);
WIDE double lanes(vector);
int answer(void);
int added(void);
