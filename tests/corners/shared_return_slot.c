/* Two variables are both built in the place of the result. */
#include "common.h"

struct pair {
    long sum, count;
};
struct pair b;

__attribute__((noinline)) struct pair total(const long *v, long n, int odd)
{
    if (odd) {
        struct pair a = {0, 0};
        for (long i = 0; i < n; i++) {
            a.sum += v[i] + i;
            a.count += 1;
        }
        return a;
    } else {
        struct pair b = {1, 1};
        return b;
    }
}

int main(int argc, char **argv)
{
    long n = 5000L * argc, *v = calloc(n, sizeof *v);
    struct pair p = total(v, n, argc);
    printf("%ld %ld %ld\n", p.sum, p.count, b.sum);
    return 0;
}
