/* Unions, bit-fields, packed structs, compound literals and their kin. */
#include "common.h"

#include <complex.h>
#include <stdarg.h>
#include <stdbool.h>

enum colour { RED, GREEN = 200, BLUE };

struct __attribute__((packed)) pk {
    char c;
    long l;
    short s : 5;
    unsigned u : 19;
    bool b : 1;
};

struct rgb {
    unsigned char r, g, b;
};

struct v3 {
    float x, y, z;
};

struct big {
    double a[5];
    int k;
};

struct mix {
    char c;
    float f;
    double d;
};

union pun {
    float f;
    unsigned u;
    unsigned char b[4];
};

static struct rgb dim(struct rgb p)
{
    p.r /= 2;
    p.b ^= p.g;
    return p;
}

static struct v3 add(struct v3 a, struct v3 b)
{
    return (struct v3){a.x + b.x, a.y + b.y, a.z + b.z};
}

static struct big bump(struct big b, int i)
{
    b.a[i % 5] += i;
    b.k++;
    return b;
}

static struct mix mk(long i)
{
    struct mix m = {i, i / 3.0f, i};
    return m;
}

static void done(long **p)
{
    **p += 1;
}

static _Thread_local long tl = 5;
long común, $d;

extern inline __attribute__((gnu_inline, always_inline)) long gi(long x)
{
    return x ^ 5;
}

void función(long *a, long n)
{
    for (long í = 0; í < n; í++) {
        static long tábla[2] = {3, 4};
        a[í] += tábla[í & 1] + común + $d;
        if (n < 0)
            tábla[0]++;
    }
}

void función2(long *a, long n)
{
    for (long í = 0; í < n; í++) {
        static long tábla[2] = {3, 4};
        a[í] += tábla[í & 1] + común + $d;
    }
}

#define SHOW(p) printf("%lu ", hash(p, n * sizeof *p) % 9973)

int main(int argc, char **argv)
{
    long n = 3000L * argc, *a = calloc(n, sizeof *a);
    struct pk *p = calloc(n, sizeof *p), acc = {0};
    struct rgb *c = calloc(n, sizeof *c), last = {1, 2, 3};
    struct v3 *v = calloc(n, sizeof *v), d = {1, argc, 3};
    struct big b = {{1, 2}, argc};
    enum colour *e = calloc(n, sizeof *e), ec = RED;
    bool any = false, flag = argc;
    union pun u = {1.5f};
    float complex *z = calloc(n, sizeof *z), w = 1 + argc * I;
    double complex zs = argc;
    for (long i = 0; i < n; i++) {
        p[i].c = i;
        p[i].l = -i;
        p[i].s = i;
        p[i].u = i * 77;
        p[i].b = i & 4;
    }
    SHOW(p);
    for (long i = 0; i < n; i++)
        acc.l += p[i].s + p[i].b;
    for (long i = 0; i < n; i++)
        last = c[i] = dim((struct rgb){i, i >> 3, 7});
    SHOW(c);
    for (long i = 0; i < n; i++)
        v[i] = add(d, (struct v3){i, .z = -i});
    SHOW(v);
    for (long i = 0; i < n; i++)
        a[i] = bump(b, i).a[2] + mk(i).f + mk(i).c;
    SHOW(a);
    for (long i = 0; i < n; i++) {
        ec = e[i] = i % 3 ? GREEN : BLUE;
        any |= flag && a[i] == 77;
    }
    SHOW(e);
    for (long i = 0; i < n; i++) {
        u.f = i;
        u.b[1] ^= 3;
        a[i] = u.u;
    }
    SHOW(a);
    for (long i = 0; i < n; i++) {
        zs = w / (i + I);
        z[i] = zs * w;
    }
    SHOW(z);
    for (long i = 0; i < n; i++) {
        long *q __attribute__((cleanup(done))) = &a[i];
        if (i & 1)
            continue;
        *q = gi(i) + tl;
    }
    SHOW(a);
    for (long i = 0; i < n; i++) <%
        long t<:argc + 3:>;
        for (int j = 0; j < argc + 3; j++)
            t[j] = i * j;
        if (i & 2)
            continue;
        a[i] = t[2] + sizeof t;
    %>
    SHOW(a);
    for (long i = 0; i < n; i++)
        switch (i & 127) {
            long t;
        case 0 ... 70:
            t = 1;
            a[i] = t;
        case 99:
            a[i]++;
            break;
        default:
            a[i] = ({
                long k = i;
                k ?: 4;
            });
        case 100:;
        }
    SHOW(a);
    for (long i = 0; i < n; i++) {
        char s[12] = "abc";
        int k[6] = {1, 2};
        s[i & 7] = i;
        k[i % 6] = s[2];
        a[i] = k[1] + s[1] + "xyzw"[i & 3] + L"ab"[i & 1];
    }
    SHOW(a);
    for (long i = 0; i < n; i++)
        a[i] = __builtin_rotateleft8(i, 3) + __builtin_bswap16(i) + __builtin_ffs(i) + __builtin_parityl(i) +
               isnan(v[i].x) + !!signbit(v[i].z) + abs((int)i - 9) + isinf(v[i].x / i);
    SHOW(a);
    {
        long i = 0;
        _Pragma("unroll 2") do a[i] += i;
        while (++i < n)
            ;
    }
    SHOW(a);
    for (long i = 0; i < n; i++) {
        struct {
        } none, other;

        other = none;
        char z0[0];
        memcpy(z0, a, 0);
        memmove(&u.b[1], &u.b[0], 0);
        a[i] += (char)i;
    }
    SHOW(a);
    for (long i = 0; i < n; i++) {
        unsigned _BitInt(1) o = i;
        _BitInt(8) q = i;
        o += o;
        o -= (unsigned _BitInt(1))(i >> 1);
        o = o * o;
        a[i] = o + q + (o < (unsigned _BitInt(1))1) + (double)o;
    }
    SHOW(a);
    función(a, n);
    función2(a, n);
    SHOW(a);
    printf("%ld %d %d %d %u %a\n", acc.l, last.b, ec, any, u.u, cimag(zs));
    return 0;
}
